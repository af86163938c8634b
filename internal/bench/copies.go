package bench

import (
	"errors"
	"slices"
	"time"
	"unsafe"

	"github.com/muster/muster/device"
)

// Copies times what bounds a collective on a device: a copy from pinned memory, one within the device, and one back.
// The data takes those three steps, and each row counts what is wrong at the end.
func Copies(d device.Device, bytes int) (rows []Row, err error) {
	n := max(1, bytes/elemSize)
	size := n * elemSize
	pinned, err := d.AllocPinned(size)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, d.FreePinned(pinned)) }()
	first, err := d.Alloc(2 * size)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, d.Free(first)) }()
	second := first + device.Ptr(size)
	values := unsafe.Slice((*float32)(unsafe.Pointer(&pinned[0])), n)
	for i := range values {
		values[i] = input(0, i)
	}

	for i, step := range []struct {
		name  string
		queue func() error
	}{
		{"upload", func() error { return d.Upload(0, first, pinned) }},
		{"devicecopy", func() error { return d.Copy(0, second, first, size) }},
		{"download", func() error { return d.Download(0, pinned, second) }},
	} {
		if i > 0 {
			spoil(values)
		}
		times := make([]float64, batches)
		for batch := range times {
			if times[batch], err = timeCopy(d, step.queue); err != nil {
				return nil, err
			}
		}
		slices.Sort(times)
		nanos := times[batches/2]
		speed := float64(size) / nanos
		rows = append(rows, Row{Op: step.name, Ranks: 1, Bytes: size, Count: n, Type: "float32", Device: d.Info().Kind, Micros: nanos / 1e3, AlgBW: speed, BusBW: speed})
	}
	wrong := differences(values, 0, 1, 0)
	for i := range rows {
		rows[i].Wrong = wrong
	}
	return rows, nil
}

// timeCopy returns the mean nanoseconds from queueing a copy until it is done.
func timeCopy(d device.Device, queue func() error) (float64, error) {
	start := time.Now()
	for calls := 1; ; calls++ {
		err := errors.Join(queue(), d.Synchronize(0))
		if spent := time.Since(start); err != nil || spent >= batchTime {
			return float64(spent) / float64(calls), err
		}
	}
}
