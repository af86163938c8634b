package cuda

import (
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

const library = "libcuda.so.1"

// function is an entry point of the driver. It has an address once load has succeeded.
type function struct {
	name      string
	arguments int
	address   uintptr
}

var functions []*function

func declare(name string, arguments int) *function {
	f := &function{name: name, arguments: arguments}
	functions = append(functions, f)
	return f
}

// load binds every function, and starts the driver. The library is never unloaded, since it has threads of its own.
var load = sync.OnceValue(func() error {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return fmt.Errorf("cuda: %w: CUDA needs Linux on amd64 or arm64, and this is %s/%s", ErrNoDriver, runtime.GOOS, runtime.GOARCH)
	}
	handle, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return fmt.Errorf("cuda: %w: %w; install one, or give this container access to a GPU", ErrNoDriver, err)
	}
	for _, f := range functions {
		if f.address, err = purego.Dlsym(handle, f.name); err != nil {
			return fmt.Errorf("cuda: the NVIDIA driver has no %s; install one of the 470 series or later", f.name)
		}
	}
	return cuInit.call(0)
})

// try takes integers and pointers, the latter converted in the call's own argument list.
//
//go:uintptrescapes
func (f *function) try(args ...uintptr) result {
	if len(args) != f.arguments {
		panic(fmt.Sprintf("cuda: %s takes %d arguments, not %d", f.name, f.arguments, len(args)))
	}
	r, _, _ := purego.SyscallN(f.address, args...)
	return result(r)
}

// call is try, with anything but success as an error.
//
//go:uintptrescapes
func (f *function) call(args ...uintptr) error { return f.check(f.try(args...)) }

func (f *function) check(r result) error {
	if r == success {
		return nil
	}
	return &driverError{f.name, r}
}

// openIPC is the one call that takes a struct by value.
func openIPC(h ipcHandle) (p uintptr, err error) {
	f := cuIpcOpenMemHandle
	if runtime.GOARCH == "arm64" {
		// A struct of over 16 bytes is replaced by a pointer to a copy.
		err = f.call(uintptr(unsafe.Pointer(&p)), uintptr(unsafe.Pointer(&h)), lazyPeerAccess)
		return p, err
	}
	// It goes on the stack and takes no register, so the flags come second, and four registers are left over.
	r, _, _ := purego.SyscallN(f.address, uintptr(unsafe.Pointer(&p)), lazyPeerAccess, 0, 0, 0, 0,
		uintptr(h[0]), uintptr(h[1]), uintptr(h[2]), uintptr(h[3]), uintptr(h[4]), uintptr(h[5]), uintptr(h[6]), uintptr(h[7]))
	return p, f.check(result(r))
}
