package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/device"
)

// hostOnly are the Ops that take no buffer, or that allocate their result.
var hostOnly = []string{"allgathervalloc", "gathervalloc", "broadcastbytes", "barrier"}

// CheckOnDevice returns an error if one of Ops cannot be timed on a device.
func CheckOnDevice(op string) error {
	if slices.Contains(hostOnly, op) {
		return fmt.Errorf("%s takes no buffer in device memory", op)
	}
	return nil
}

// MeasureOn is Measure with the buffers in the memory of one of the member's devices. A call is timed until its output is there.
func MeasureOn(ctx context.Context, g *muster.Group, d device.Device, op string, bytes int, options ...muster.Option) (row Row, err error) {
	t := newTimer(ctx, g, caseOf(op), bytes)
	m := &deviceMemory{device: d, host: t.buffers}
	defer func() { err = errors.Join(err, m.free()) }()
	if t.buffers, err = m.mirror(t.op); err != nil {
		return Row{}, err
	}
	t.memory = m
	rows, err := t.race(bytes, append(slices.Clip(options), muster.On(d)))
	rows[0].Device = d.Info().Kind
	return rows[0], err
}

// deviceMemory has a rank's buffers on a device, and a copy on the host in which results are checked.
type deviceMemory struct {
	device         device.Device
	host           *buffers
	fresh, in, out []float32
}

// mirror returns buffers like the host's, in device memory.
func (m *deviceMemory) mirror(op algorithms.Operation) (*buffers, error) {
	b := *m.host
	room := b.n
	if op == algorithms.AllToAll {
		room = cap(b.out)
	}
	var errs [3]error
	m.fresh, errs[0] = muster.AllocOn[float32](b.g, m.device, b.n)
	m.in, errs[1] = muster.AllocOn[float32](b.g, m.device, b.n)
	m.out, errs[2] = muster.AllocOn[float32](b.g, m.device, room)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	b.in, b.out = m.in, m.out[:b.n]
	return &b, m.upload(m.fresh, b.fresh)
}

func (m *deviceMemory) free() error {
	return errors.Join(muster.FreeOn(m.device, m.fresh), muster.FreeOn(m.device, m.in), muster.FreeOn(m.device, m.out))
}

func (m *deviceMemory) upload(dst, src []float32) error {
	return m.device.Upload(0, device.PtrOf(dst), asBytes(src))
}

func (m *deviceMemory) download(dst, src []float32) error {
	return m.device.Download(0, asBytes(dst[:len(src)]), device.PtrOf(src))
}

func (m *deviceMemory) refill() error {
	return errors.Join(m.device.Copy(0, device.PtrOf(m.in), device.PtrOf(m.fresh), len(m.in)*elemSize), m.device.Synchronize(0))
}

func (m *deviceMemory) spoil() error {
	spoil(m.host.out[:len(m.out)])
	return m.upload(m.out, m.host.out[:len(m.out)])
}

func (m *deviceMemory) results() (*buffers, error) {
	return m.host, errors.Join(m.download(m.host.in, m.in), m.download(m.host.out, m.out))
}
