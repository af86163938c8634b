package device_test

import (
	"errors"
	"runtime/debug"
	"strings"
	"testing"
	"time"
	"unsafe"

	"go.uber.org/goleak"

	"github.com/muster/muster/device"
	"github.com/muster/muster/internal/devicetest"
	"github.com/muster/muster/internal/kernels"
)

func TestHostDeviceConforms(t *testing.T) {
	for name, config := range map[string]device.HostConfig{
		"in real time":          {},
		"seeded and not shared": {Seed: new(uint64(1)), NoSharing: true},
	} {
		t.Run(name, func(t *testing.T) {
			devicetest.Run(t, func() (device.Device, error) { return device.NewHost(config), nil })
		})
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// got unwraps a result that no test expects to fail.
func got[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// inBothModes runs a test on a seeded device, and on one whose work runs only if it is waited for.
func inBothModes(t *testing.T, test func(*testing.T, *device.Host)) {
	for name, config := range map[string]device.HostConfig{"in real time": {Lag: time.Hour}, "seeded": {Seed: new(uint64(7))}} {
		t.Run(name, func(t *testing.T) {
			defer goleak.VerifyNone(t)
			h := device.NewHost(config)
			defer h.Close() //nolint:errcheck // Most of these tests leak.
			test(t, h)
		})
	}
}

func TestHostAddressesFault(t *testing.T) {
	h := device.NewHost(device.HostConfig{})
	p := got(h.Alloc(8))
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() == nil {
			t.Error("the host could write to device memory")
		}
		must(t, h.Free(p), h.Close())
	}()
	**(**byte)(unsafe.Pointer(&p)) = 1
}

func TestHostExposesAMissingWait(t *testing.T) {
	inBothModes(t, func(t *testing.T, h *device.Host) {
		p, in, out := got(h.Alloc(1)), got(h.AllocPinned(1)), got(h.AllocPinned(1))
		fresh := []byte{0}
		must(t, h.Download(0, fresh, p))
		in[0] = 1
		must(t, h.Upload(0, p, in), h.Download(0, out, p))
		early := out[0]
		in[0] = 2
		must(t, h.Synchronize(0))
		late := out[0]
		must(t, h.FreePinned(out))
		if garbage := fresh[0]; garbage == 0 || early != garbage || late != 2 || out[0] != garbage {
			t.Errorf("fresh memory has %d, the output %d before the wait, %d after it, and %d once freed", garbage, early, late, out[0])
		}
	})
}

func TestHostHoldsOneStream(t *testing.T) {
	inBothModes(t, func(t *testing.T, h *device.Host) {
		s, e, p := got(h.NewStream()), got(h.NewEvent()), got(h.Alloc(1))
		release := got(h.Hold(s))
		must(t, h.Record(e, s), h.Delay(0, 3), h.Clear(0, p, 1), h.Synchronize(0))
		for range 100 {
			if got(h.Passed(e)) {
				t.Fatal("the event passed a kernel that is held")
			}
		}
		go release()
		must(t, h.Synchronize(s))
		if !got(h.Passed(e)) {
			t.Error("the event has not passed, though its stream is done")
		}
	})
}

func TestHostDelayLasts(t *testing.T) {
	const ticks = 20
	h := device.NewHost(device.HostConfig{})
	start := time.Now()
	must(t, h.Delay(0, ticks), h.Synchronize(0), h.Close())
	if took := time.Since(start); took < ticks*time.Millisecond {
		t.Errorf("the delay took %v", took)
	}
	h = device.NewHost(device.HostConfig{Seed: new(uint64(1))})
	e, polls := got(h.NewEvent()), 0
	must(t, h.Delay(0, ticks), h.Record(e, 0))
	for !got(h.Passed(e)) {
		polls++
	}
	if must(t, h.FreeEvent(e), h.Close()); polls < ticks {
		t.Errorf("the delay took %d polls", polls)
	}
}

func TestHostSeedDecidesARace(t *testing.T) {
	winner := func(seed uint64) byte {
		h := device.NewHost(device.HostConfig{Seed: &seed})
		s, p, values := got(h.NewStream()), got(h.Alloc(1)), got(h.AllocPinned(2))
		values[0], values[1] = 0, 1
		last := []byte{9}
		must(t, h.Upload(0, p, values[:1]), h.Upload(s, p, values[1:]), h.Synchronize(s), h.Download(0, last, p),
			h.FreeStream(s), h.Free(p), h.FreePinned(values), h.Close())
		return last[0]
	}
	var wins [2]int
	for seed := range uint64(32) {
		first := winner(seed)
		if wins[first]++; winner(seed) != first {
			t.Errorf("seed %d gave two results", seed)
		}
	}
	if wins[0] == 0 || wins[1] == 0 {
		t.Errorf("the streams won %v times", wins)
	}
}

func TestHostFailsForGood(t *testing.T) {
	inBothModes(t, func(t *testing.T, h *device.Host) {
		e, p := got(h.NewEvent()), got(h.Alloc(1))
		got(h.Hold(0))
		must(t, h.Clear(0, p, 1), h.Record(e, 0))
		go h.Fail("illegal address")
		waited := h.Synchronize(0)
		_, polled := h.Passed(e)
		_, allocated := h.Alloc(1)
		for _, err := range []error{waited, polled, allocated, h.Clear(0, p, 1)} {
			if !errors.Is(err, device.ErrFailed) {
				t.Errorf("got %v, want a failure", err)
			}
		}
		must(t, h.FreeEvent(e), h.Free(p), h.Close())
	})
}

func TestHostRefusesMisuse(t *testing.T) {
	inBothModes(t, func(t *testing.T, h *device.Host) {
		other := device.NewHost(device.HostConfig{})
		p, freed, shared, busy, in := got(h.Alloc(16)), got(h.Alloc(16)), got(h.Alloc(16)), got(h.Alloc(16)), got(h.AllocPinned(16))
		stale, view, foreign := got(h.Share(freed)), got(other.Open(got(h.Share(shared)))), got(other.NewStream())
		got(h.Hold(0))
		must(t, h.Free(freed), h.Upload(0, busy, in))
		_, opened := other.Open(stale)
		sum := func(dst, src device.Ptr) error {
			return h.Fold(0, device.Fold{Type: kernels.Int32, Op: kernels.Sum, Count: 2, Dst: dst, Operands: []device.Operand{{Data: src}}})
		}
		for _, c := range []struct {
			err  error
			want string
		}{
			{h.Clear(0, freed, 1), "has been freed"},
			{opened, "has been freed"},
			{h.Free(freed), "given back already"},
			{h.Free(shared), "still open"},
			{h.Free(busy), "queued work"},
			{h.FreePinned(in), "queued work"},
			{h.Clear(0, p+1, 16), "out of range"},
			{h.Copy(0, p, shared, -1), "out of range"},
			{h.Copy(0, p, device.PtrOf(in), 1), "not in device memory"},
			{h.Copy(0, p, p+1, 2), "overlaps"},
			{h.Clear(0, view, 1), "belongs to"},
			{h.Clear(foreign, p, 1), "not a stream"},
			{sum(p, p+4), "overlaps"},
			{sum(p, shared+2), "not aligned"},
		} {
			if c.err == nil || !strings.Contains(c.err.Error(), c.want) {
				t.Errorf("got %v, want %q", c.err, c.want)
			}
		}
		must(t, other.Shut(view), h.Free(shared), other.FreeStream(foreign), other.Close())
	})
}

func TestHostReportsLeaks(t *testing.T) {
	owner, h := device.NewHost(device.HostConfig{}), device.NewHost(device.HostConfig{Memory: 3})
	p := got(owner.Alloc(1))
	must(t, h.Free(got(h.Alloc(3))))
	got(h.Open(got(owner.Share(p))))
	got(h.Alloc(1))
	got(h.Alloc(2))
	got(h.AllocPinned(1))
	got(h.NewStream())
	got(h.NewEvent())
	if _, err := h.Alloc(1); !errors.Is(err, device.ErrOutOfMemory) {
		t.Errorf("past the limit: %v", err)
	}
	if left := h.Outstanding(); left != (device.Outstanding{Allocations: 2, Pinned: 1, Streams: 1, Events: 1, Opened: 1}) {
		t.Errorf("outstanding: %+v", left)
	}
	if err := h.Close(); err == nil || !strings.Contains(err.Error(), "Allocations:2") {
		t.Errorf("Close: %v", err)
	}
	must(t, owner.Free(p), owner.Close())
}
