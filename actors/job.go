package actors

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/kernels"
)

// job is a schedule, bound to buffers. Jobs are pooled by operation, and programs repeat
// their calls, so a job is often handed a call of the very shape that it was last made for.
// Only the buffers are then new.
type job struct {
	shape      shape
	forced     string
	descriptor descriptor
	digest     uint64

	plan   *plan
	route  *route
	layout algorithms.Layout
	stage  uint32

	reduction *kernels.Reduction
	// typ and operator name that, for a device.
	typ                   kernels.Type
	operator              kernels.Op
	elemSize, partialSize int
	// chunkLen is in elements. expected has, for each peer, the chunks that it will send.
	chunkLen, chunks int
	expected         []int
	// firstSizes has each step's size in the first chunk, which is all of a small call.
	firstSizes []int32

	src, dst      []byte
	reads, writes bool
	// inPlaceAt is where src starts in a call that works in place, in bytes from the start of dst.
	inPlaceAt int
	inPlace   bool
}

// shape, with any forced algorithm, is all that a job follows from, for calls that have no counts. The zero value matches no call.
type shape struct {
	scope                    *scope
	custom                   *Custom
	root, src, dst, channels int
	typ                      kernels.Type
	reduction                kernels.Op
	reproducible             bool
}

func shapeOf(s *scope, a *Arguments) (_ shape, repeatable bool) {
	return shape{s, a.Custom, a.Root, len(a.Src), len(a.Dst), a.Channels, a.Type, a.Reduction, a.Reproducible},
		!a.Uneven && a.Allocate == nil && a.Refusal == nil && a.label == "" && a.Placement == nil && a.Workspace == AnyWorkspace
}

// ready gives a call its job, its descriptor and its digest.
func (g *Group) ready(c *call) error {
	a := &c.request.Arguments
	j := g.jobs[a.Op].Get()
	c.job = j
	shape, repeatable := shapeOf(c.scope, a)
	if repeatable && shape == j.shape && a.Algorithm == j.forced {
		c.descriptor, c.digest = j.descriptor, j.digest
		return j.take(a)
	}
	j.shape.scope = nil
	if err := g.describe(c); err != nil {
		return err
	}
	if c.digest = c.hash(); repeatable {
		j.shape, j.forced, j.descriptor, j.digest = shape, a.Algorithm, c.descriptor, c.digest
		j.descriptor.counts = nil // That memory is the call's.
	}
	return nil
}

// take binds the job to buffers of the right lengths.
func (j *job) take(a *Arguments) error {
	if j.src, j.dst = nil, nil; j.reads {
		j.src = a.Src
	}
	if j.writes {
		j.dst = a.Dst
	}
	offset := int(uintptr(unsafe.Pointer(unsafe.SliceData(j.src))) - uintptr(unsafe.Pointer(unsafe.SliceData(j.dst))))
	j.inPlace = len(j.src) > 0 && len(j.dst) > 0 && offset < len(j.dst) && -offset < len(j.src)
	if j.inPlace && offset != j.inPlaceAt {
		return errors.New("dst and src overlap in part; they must be apart, or the same")
	}
	return nil
}

func (j *job) span(step *algorithms.Step) algorithms.Span {
	if step.Kind == algorithms.Receive || step.Kind == algorithms.Copy {
		return j.layout.Dst[step.Block]
	}
	return j.layout.Src[step.Block]
}

// count returns how many elements of a block fall in a chunk.
func (j *job) count(span algorithms.Span, chunk int) int {
	return max(0, min(j.chunkLen, span.Len-chunk*j.chunkLen))
}

// size returns the bytes in one chunk of a step's value.
func (j *job) size(step *algorithms.Step, chunk int) int32 {
	if step.Partial {
		return int32(j.partialSize * j.count(j.span(step), chunk))
	}
	return int32(j.elemSize * j.count(j.span(step), chunk))
}

func (j *job) countChunks() {
	j.firstSizes = j.firstSizes[:0]
	j.chunks, j.expected = 1, slices.Grow(j.expected[:0], len(j.route.Peers))[:len(j.route.Peers)]
	clear(j.expected)
	for i := range j.route.Steps {
		step := &j.route.Steps[i]
		j.firstSizes = append(j.firstSizes, j.size(step, 0))
		if length := j.span(step).Len; length > j.chunkLen && step.Kind != algorithms.Gate {
			chunks := (length + j.chunkLen - 1) / j.chunkLen
			if j.chunks = max(j.chunks, chunks); step.Kind == algorithms.Receive {
				j.expected[step.Peer] = max(j.expected[step.Peer], chunks)
			}
		}
	}
}
