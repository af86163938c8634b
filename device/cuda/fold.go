package cuda

import (
	"errors"
	"fmt"
	"math"
	"unsafe"

	"github.com/muster/muster/device"
	"github.com/muster/muster/internal/kernels"
)

const (
	maxOperands     = 64
	vectorSize      = 16
	threadsPerBlock = 256
	// maxBlocks fills the largest GPUs many times over. Beyond it, threads loop.
	maxBlocks = 1 << 14
)

// launch is the one argument of every kernel: the Launch of fold.cu.
type launch struct {
	dst          device.Ptr
	count        uint64
	partials     uint64
	operandCount int32
	ranks        int32
	keepPartial  int32
	aligned      int32
	operands     [maxOperands]device.Ptr
}

func (g *gpu) Fold(s device.Stream, f device.Fold) error {
	r, err := kernels.For(f.Type, f.Op)
	if err != nil {
		return err
	}
	if f.Count <= 0 {
		return refuseNegative(f.Count)
	}
	if err := validate(f, r.PartialSize()); err != nil {
		return err
	}
	return g.within(func() error {
		k, err := g.kernelFor(reduction{f.Type, f.Op})
		if err != nil {
			return err
		}
		if len(f.Operands) > maxOperands {
			return k.queueInStages(s, f, r.PartialSize())
		}
		return k.queue(s, f)
	})
}

func validate(f device.Fold, partialSize int) error {
	if len(f.Operands) == 0 {
		return errors.New("cuda: cannot fold no operands")
	}
	if f.Op == kernels.Avg && !f.Partial && (f.Ranks < 1 || f.Ranks > math.MaxInt32) {
		return fmt.Errorf("cuda: cannot average over %d ranks", f.Ranks)
	}
	// A kernel that met a misaligned address would fail the device for good.
	checkAlignment := func(p device.Ptr, partial bool) error {
		size := f.Type.Size()
		if partial {
			size = partialSize
		}
		if f.Type == kernels.Complex64 {
			size /= 2
		}
		if size = min(size, 8); p%device.Ptr(size) != 0 {
			return fmt.Errorf("cuda: cannot fold %v at %#x, which is not a multiple of %d", f.Type, p, size)
		}
		return nil
	}
	for _, o := range f.Operands {
		if err := checkAlignment(o.Data, o.Partial); err != nil {
			return err
		}
	}
	return checkAlignment(f.Dst, f.Partial)
}

// queueInStages folds more operands than a launch holds. The running result
// cannot be kept in Dst, which may be too narrow, or an operand yet to be read.
func (k kernel) queueInStages(s device.Stream, f device.Fold, partialSize int) (err error) {
	var running device.Ptr
	if err := cuMemAllocAsync.call(uintptr(unsafe.Pointer(&running)), uintptr(f.Count*partialSize), uintptr(s)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cuMemFreeAsync.call(uintptr(running), uintptr(s))) }()
	for len(f.Operands) > maxOperands {
		stage := f
		stage.Dst, stage.Partial, stage.Operands = running, true, f.Operands[:maxOperands]
		if err := k.queue(s, stage); err != nil {
			return err
		}
		f.Operands = append([]device.Operand{{Data: running, Partial: true}}, f.Operands[maxOperands:]...)
	}
	return k.queue(s, f)
}

func (k kernel) queue(s device.Stream, f device.Fold) error {
	l := &launch{dst: f.Dst, count: uint64(f.Count), operandCount: int32(len(f.Operands)), ranks: int32(f.Ranks)}
	if f.Partial {
		l.keepPartial = 1
	}
	addressBits := f.Dst
	for i, o := range f.Operands {
		l.operands[i] = o.Data
		addressBits |= o.Data
		if o.Partial {
			l.partials |= 1 << i
		}
	}
	perBlock := threadsPerBlock
	if addressBits%vectorSize == 0 {
		l.aligned = 1
		perBlock *= vectorSize / f.Type.Size()
	}
	blocks := min((f.Count-1)/perBlock+1, maxBlocks)
	// The driver takes an array with a pointer to each argument, and copies them before it returns.
	return cuLaunchKernel.call(k.function, uintptr(blocks), 1, 1, threadsPerBlock, 1, 1, 0, uintptr(s), uintptr(unsafe.Pointer(&l)), 0)
}
