package devicetest

import (
	"bytes"
	"errors"
	"runtime"
	"sync"

	"github.com/muster/muster/device"
)

// testStreamOrder passes many values through one cell, on each of several streams at once.
func testStreamOrder(f *fixture) {
	const cellSize, rounds = 1024, 64
	type lane struct {
		stream  device.Stream
		cell    device.Ptr
		in, out []byte
	}
	lanes := make([]lane, 3)
	for i := range lanes {
		lanes[i] = lane{f.newStream(), f.alloc(cellSize), f.pinned(cellSize * rounds), f.pinned(cellSize * rounds)}
		copy(lanes[i].in, f.random(cellSize*rounds))
	}
	for at := 0; at < cellSize*rounds; at += cellSize {
		for _, l := range lanes {
			f.must(f.Upload(l.stream, l.cell, l.in[at:at+cellSize]))
			f.must(f.Download(l.stream, l.out[at:at+cellSize], l.cell))
		}
	}
	for _, l := range lanes {
		f.must(f.Synchronize(l.stream))
		f.same("values through one cell", l.out, l.in)
	}
}

// testEvents hands data from one stream to another with nothing but events, which it records again and again.
func testEvents(f *fixture) {
	const size = 1 << 20
	p, in, out := f.alloc(size), f.pinned(size), f.pinned(size)
	other, event := f.newStream(), f.newEvent()
	f.must(pollPast(f, event, other))
	for range 4 {
		copy(in, f.random(size))
		f.must(f.Upload(f.stream, p, in))
		f.must(pollPast(f, event, f.stream))
		f.must(f.Download(other, out, p))
		f.must(pollPast(f, event, other))
		f.same("after the event", out, in)
	}
}

func pollPast(d device.Device, e device.Event, s device.Stream) error {
	if err := d.Record(e, s); err != nil {
		return err
	}
	for {
		if passed, err := d.Passed(e); passed || err != nil {
			return err
		}
		runtime.Gosched()
	}
}

// testGoroutines calls from threads that the device has not seen.
func testGoroutines(f *fixture) {
	const size = 4096
	var all sync.WaitGroup
	for range 4 {
		stream, event, want, got := f.newStream(), f.newEvent(), f.random(size), f.pinned(size)
		all.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			for range 8 {
				clear(got)
				p, err := f.Alloc(size)
				if err == nil {
					err = errors.Join(f.Upload(stream, p, want), f.Download(stream, got, p), pollPast(f, event, stream), f.Free(p))
				}
				if err != nil || !bytes.Equal(got, want) {
					f.Errorf("a round trip beside others is wrong; error: %v", err)
					return
				}
			}
		})
	}
	all.Wait()
}
