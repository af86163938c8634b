package devicetest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/device"
	"github.com/muster/muster/internal/kernels"
)

func testInfo(f *fixture) {
	info := f.Info()
	if info.Kind == "" || info.Name == "" || info.ID == "" || info.Memory <= 0 || slices.Contains(info.Peers, info.ID) {
		f.Errorf("Info() = %+v", info)
	}
}

func testOwns(f *fixture) {
	const size = 4 << 20
	p := f.alloc(size)
	for _, c := range []struct {
		what          string
		p             device.Ptr
		size          int
		owns, overrun bool
	}{
		{"a whole allocation", p, size, true, false},
		{"its last byte", p + size - 1, 1, true, false},
		{"one byte too many", p + 1, size, true, true},
		{"Go's memory", device.PtrOf(f.random(64)), 64, false, false},
		{"pinned memory", device.PtrOf(f.pinned(64)), 64, false, false},
		{"nil", 0, 1, false, false},
	} {
		owns, err := f.Owns(c.p, c.size)
		if (err != nil) != c.overrun || err == nil && owns != c.owns {
			f.Errorf("Owns of %s = %v, %v", c.what, owns, err)
		}
	}
}

func testOutOfMemory(f *fixture) {
	if _, err := f.Alloc(2 * f.Info().Memory); !errors.Is(err, device.ErrOutOfMemory) {
		f.Fatalf("allocating twice the device's memory: %v", err)
	}
	want := f.random(100)
	f.same("after running out of memory", f.read(f.holding(want), len(want)), want)
}

// testCopies compares whole buffers, so that a write outside the range shows too.
func testCopies(f *fixture) {
	const margin = 32
	for _, stream := range []device.Stream{0, f.stream} {
		for _, size := range []int{0, 1, 7, 4099, 1<<20 + 3} {
			want := f.random(size + margin)
			a, b := f.holding(want), f.holding(want)
			in, out := f.pinned(size+margin), f.pinned(size+margin)
			copy(in, f.random(len(in)))

			f.must(f.Upload(stream, a+3, in[1:1+size]))
			f.must(f.Copy(stream, b+5, a+3, size))
			f.must(f.Clear(stream, b+6, size/2))
			f.must(f.Download(stream, out, b))
			f.must(f.Synchronize(stream))

			copy(want[5:], in[1:1+size])
			clear(want[6 : 6+size/2])
			f.same(fmt.Sprintf("%d bytes on stream %#x", size, stream), out, want)
		}
	}
}

func testPageableCopiesFinish(f *fixture) {
	for _, size := range []int{16, 1 << 20} {
		want := f.random(size)
		source := slices.Clone(want)
		p := f.holding(source)
		clear(source)
		got := make([]byte, size)
		// Another stream sees the upload only if that was complete.
		f.must(f.Download(f.newStream(), got, p))
		f.same("a pageable round trip", got, want)
	}
}

func testSharing(f *fixture) {
	want := f.random(1 << 16)
	p := f.holding(want)
	handle, err := f.Share(p)
	if f.Info().Domain == "" {
		if err == nil {
			f.Fatal("Share worked on a device with no Domain")
		}
		return
	}
	f.must(err)
	if len(handle) > 128 {
		f.Errorf("the handle has %d bytes", len(handle))
	}
	first, err := f.Open(handle)
	f.must(err)
	second, err := f.Open(slices.Clone(handle))
	f.must(err)
	f.must(f.Shut(first))

	q := f.alloc(len(want))
	f.must(f.Copy(f.stream, q, second+9, len(want)-9))
	f.same("a copy from opened memory", f.read(q, len(want)-9), want[9:])
	f.must(f.Copy(f.stream, second, q, 100))
	f.same("a copy to opened memory", f.read(p, 100), want[9:109])
	f.must(f.Shut(second))
	f.same("the owner's memory, once shut", f.read(p+100, 100), want[100:200])
}

func testRefusals(f *fixture) {
	want := f.random(64)
	p := f.holding(want)
	fold := func(t kernels.Type, op kernels.Op, operands ...device.Operand) error {
		return f.Fold(f.stream, device.Fold{Type: t, Op: op, Count: 1, Dst: p, Operands: operands})
	}
	second := func(_ any, err error) error { return err }
	for what, err := range map[string]error{
		"allocating nothing":        second(f.Alloc(0)),
		"allocating a negative":     second(f.Alloc(-1)),
		"freeing inside a block":    f.Free(p + 8),
		"opening a short handle":    second(f.Open([]byte{1, 2, 3})),
		"shutting what is not open": f.Shut(p),
		"a fold of no type":         fold(0, kernels.Sum, device.Operand{Data: p}),
		"the xor of floats":         fold(kernels.Float32, kernels.Xor, device.Operand{Data: p}),
		"a fold of no operands":     fold(kernels.Float32, kernels.Sum),
		"an average over no ranks":  fold(kernels.Int32, kernels.Avg, device.Operand{Data: p}),
	} {
		if err == nil || errors.Is(err, device.ErrFailed) {
			f.Errorf("%s: %v", what, err)
		}
	}
	f.same("after the refusals", f.read(p, len(want)), want)
}
