// Package devicetest checks an implementation of [device.Device], through the interface alone.
package devicetest

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/muster/muster/device"
)

// Run runs the suite. Each test opens a device, frees all it took, and closes it.
func Run(t *testing.T, open func() (device.Device, error)) {
	for _, test := range []struct {
		name string
		run  func(*fixture)
	}{
		{"Info", testInfo},
		{"Owns", testOwns},
		{"OutOfMemory", testOutOfMemory},
		{"Copies", testCopies},
		{"PageableCopiesFinish", testPageableCopiesFinish},
		{"StreamOrder", testStreamOrder},
		{"Events", testEvents},
		{"Goroutines", testGoroutines},
		{"Sharing", testSharing},
		{"FoldEveryPair", testFoldEveryPair},
		{"FoldEdgeValues", testFoldEdgeValues},
		{"FoldEveryHalf", testFoldEveryHalf},
		{"FoldManyOperands", testFoldManyOperands},
		{"FoldLarge", testFoldLarge},
		{"Refusals", testRefusals},
	} {
		t.Run(test.name, func(t *testing.T) {
			d, err := open()
			if err != nil {
				t.Fatal(err)
			}
			f := &fixture{T: t, Device: d, dice: rand.New(rand.NewPCG(1, 2))}
			f.undo(d.Close)
			f.stream = f.newStream()
			test.run(f)
		})
	}
}

// A fixture is an open device, whose helpers end the test on an error and free what they took.
type fixture struct {
	*testing.T
	device.Device
	stream device.Stream
	dice   *rand.Rand
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) undo(free func() error) {
	f.Cleanup(func() {
		if err := free(); err != nil {
			f.Error(err)
		}
	})
}

func (f *fixture) alloc(size int) device.Ptr {
	f.Helper()
	p, err := f.Alloc(size)
	f.must(err)
	f.undo(func() error { return f.Free(p) })
	return p
}

func (f *fixture) pinned(size int) []byte {
	f.Helper()
	memory, err := f.AllocPinned(size)
	f.must(err)
	f.undo(func() error { return f.FreePinned(memory) })
	if len(memory) != size {
		f.Fatalf("AllocPinned(%d) gave %d bytes", size, len(memory))
	}
	return memory
}

func (f *fixture) newStream() device.Stream {
	f.Helper()
	s, err := f.NewStream()
	f.must(err)
	f.undo(func() error { return f.FreeStream(s) })
	return s
}

func (f *fixture) newEvent() device.Event {
	f.Helper()
	e, err := f.NewEvent()
	f.must(err)
	f.undo(func() error { return f.FreeEvent(e) })
	return e
}

func (f *fixture) random(size int) []byte {
	memory := make([]byte, size)
	for i := range memory {
		memory[i] = byte(f.dice.Uint32())
	}
	return memory
}

// holding returns an allocation with the given contents.
func (f *fixture) holding(contents []byte) device.Ptr {
	f.Helper()
	p := f.alloc(len(contents))
	f.must(f.Upload(f.stream, p, contents))
	return p
}

func (f *fixture) read(p device.Ptr, size int) []byte {
	f.Helper()
	memory := make([]byte, size)
	f.must(f.Download(f.stream, memory, p))
	return memory
}

func (f *fixture) same(what string, got, want []byte) {
	f.Helper()
	if bytes.Equal(got, want) {
		return
	}
	for i := range want {
		if got[i] != want[i] {
			f.Fatalf("%s: byte %d of %d is %#x, want %#x", what, i, len(want), got[i], want[i])
		}
	}
}
