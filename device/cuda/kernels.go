package cuda

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"unsafe"

	"github.com/muster/muster/internal/kernels"
)

//go:embed fold.ptx.gz
var compressedPTX []byte

// modules has a PTX module for each kernel, by name. The driver compiles a whole
// module when it loads one, and a program that needs two kernels should not wait for all.
var modules = sync.OnceValues(func() (map[string]string, error) {
	reader, err := gzip.NewReader(bytes.NewReader(compressedPTX))
	if err != nil {
		return nil, err
	}
	ptx, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}
	const entry = ".visible .entry "
	parts := strings.Split(string(ptx), entry)
	byName := map[string]string{}
	for _, body := range parts[1:] {
		name, _, _ := strings.Cut(body, "(")
		byName[name] = parts[0] + entry + body
	}
	return byName, nil
})

type reduction struct {
	typ kernels.Type
	op  kernels.Op
}

// kernelName gives reductions that have the same bits the same kernel.
func (r reduction) kernelName() string {
	typ, op := r.typ, r.op
	switch {
	case typ == kernels.Bool && (op == kernels.Sum || op == kernels.Max):
		op = kernels.Or
	case typ == kernels.Bool && (op == kernels.Prod || op == kernels.Min):
		op = kernels.And
	case typ >= kernels.Int8 && typ <= kernels.Int64 && op != kernels.Min && op != kernels.Max && op != kernels.Avg:
		typ += kernels.Uint8 - kernels.Int8
	}
	return typ.String() + "_" + op.String()
}

type kernel struct{ module, function uintptr }

// kernelFor loads a kernel when it is first needed. The context must be current.
func (g *gpu) kernelFor(r reduction) (kernel, error) {
	g.kernelsMu.Lock()
	defer g.kernelsMu.Unlock()
	if k, ok := g.kernels[r]; ok {
		return k, nil
	}
	k, err := loadKernel(r.kernelName())
	if err != nil {
		return k, fmt.Errorf("cannot load the kernel for %v of %v on %s: %w", r.op, r.typ, g.info.Name, err)
	}
	g.kernels[r] = k
	return k, nil
}

func loadKernel(name string) (k kernel, err error) {
	all, err := modules()
	if err != nil {
		return k, err
	}
	ptx, symbol := []byte(all[name]+"\x00"), []byte(name+"\x00")
	if err := cuModuleLoadData.call(uintptr(unsafe.Pointer(&k.module)), uintptr(unsafe.Pointer(&ptx[0]))); err != nil {
		return k, err
	}
	if err := cuModuleGetFunction.call(uintptr(unsafe.Pointer(&k.function)), k.module, uintptr(unsafe.Pointer(&symbol[0]))); err != nil {
		return k, errors.Join(err, cuModuleUnload.call(k.module))
	}
	return k, nil
}

func (g *gpu) unloadKernels() (err error) {
	g.kernelsMu.Lock()
	defer g.kernelsMu.Unlock()
	for _, k := range g.kernels {
		err = errors.Join(err, cuModuleUnload.call(k.module))
	}
	clear(g.kernels)
	return err
}
