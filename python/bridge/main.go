// Bridge is the engine as a C library, for the Python package. Build it with -buildmode=c-shared.
//
// All that can take time is an operation, which one function starts and muster_wait follows, a slice of
// time at once, so that Python can see signals. The caller numbers them: were a number returned, an
// interrupt could lose it while the operation still writes to the caller's memory. A group has the
// number of the operation that made it.
package main

// #include <stdint.h>
// #include <stdlib.h>
import "C"

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"time"
	"unsafe"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/kernels"
)

func main() {}

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e9) * float64(time.Second)) }

// ints is only borrowed. A call that is started keeps a copy.
func ints(first *C.int64_t, n int) []int {
	if first == nil {
		return nil
	}
	return unsafe.Slice((*int)(unsafe.Pointer(first)), n)
}

// muster_configure replaces the variables that start with MUSTER_ by those in a JSON object.
// Go would otherwise see the environment as it was when the process started.
//
//export muster_configure
func muster_configure(settings *C.char) {
	var variables map[string]string
	_ = json.Unmarshal([]byte(C.GoString(settings)), &variables)
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "MUSTER_") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range variables {
		_ = os.Setenv(name, value) // It has been in an environment, so it is valid.
	}
}

//export muster_join
func muster_join(id int64, rank, size int, seed, listen *C.char, timeout float64) {
	config, listening := muster.FromEnv(), make(chan string, 1)
	config.Rank, config.Size, config.Listen, config.Seeds = &rank, size, C.GoString(listen), nil
	if rank > 0 {
		config.Seeds = []string{C.GoString(seed)}
	}
	config.OnListen = func(address string) { listening <- address }
	makeGroup(id, timeout, listening, func(ctx context.Context) (*muster.Group, error) {
		defer close(listening)
		return muster.Join(ctx, config)
	})
}

// muster_address returns where a member that is joining listens, or nothing if it has failed to.
//
//export muster_address
func muster_address(id int64) *C.char { return C.CString(<-operationOf(id).listening) }

//export muster_subgroup
func muster_subgroup(id, parent int64, ranks *C.int64_t, size int, timeout float64) {
	g, members := groupOf(parent), append([]int(nil), ints(ranks, size)...)
	makeGroup(id, timeout, nil, func(ctx context.Context) (*muster.Group, error) { return g.Subgroup(ctx, members) })
}

//export muster_close
func muster_close(id, group int64) {
	g := groupOf(group)
	groups.Delete(group)
	o, _ := begin(id, 0)
	o.inBackground(g.Close)
}

// muster_start numbers operations, types and reductions as the engine does. A call with a refusal fails, on every rank.
//
//export muster_start
func muster_start(id, group int64, op, typ, reduction int, dst unsafe.Pointer, dstLen int, src unsafe.Pointer, srcLen int,
	peer, tag int, counts, recvCounts *C.int64_t, countsLen int, refusal *C.char, timeout float64,
) {
	o, ctx := begin(id, seconds(timeout))
	if refusal != nil {
		o.cancel(errors.New(C.GoString(refusal)))
	}
	o.start(ctx, groupOf(group), &call{
		op: algorithms.Operation(op), typ: kernels.Type(typ), reduction: reductions[kernels.Op(reduction)],
		dst: buffer{dst, dstLen}, src: buffer{src, srcLen}, peer: peer, tag: tag,
		counts: ints(counts, countsLen), recvCounts: ints(recvCounts, countsLen),
	})
}

//export muster_wait
func muster_wait(id int64, limit float64) (done bool) {
	o := operationOf(id)
	return o == nil || o.waitFor(seconds(limit))
}

//export muster_cancel
func muster_cancel(id int64, why *C.char) {
	if o := operationOf(id); o != nil {
		o.cancel(errors.New(C.GoString(why)))
	}
}

// muster_finish forgets an operation that is done. It returns its outcome in JSON, or null if there is nothing to say.
//
//export muster_finish
func muster_finish(id int64) *C.char {
	o, known := operations.LoadAndDelete(id)
	if !known {
		return nil
	}
	if text := o.(*operation).finish(); text != "" {
		return C.CString(text)
	}
	return nil
}

//export muster_free
func muster_free(text *C.char) { C.free(unsafe.Pointer(text)) }
