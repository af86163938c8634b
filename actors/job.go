package actors

import (
	"errors"
	"math/bits"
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
	chunkLen, chunks, window int
	expected                 []int
	// first has each step's state as the first chunk opens, which is all of a small call. roots lists those that wait for none.
	first []tally
	roots []int32
	// lanes and peers are the memory of the collective that runs the job.
	lanes []lane // a power of two, no fewer than the window
	peers []peerState

	src, dst      []byte
	reads, writes bool
	// inPlaceAt is where src starts in a call that works in place, in bytes from the start of dst.
	inPlaceAt int
	inPlace   bool
}

// shape is all that a job follows from, for a call in host memory whose lengths are known. The zero value matches no call.
type shape struct {
	scope                    *scope
	custom                   *Custom
	forced                   string
	counts                   []int
	root, src, dst, channels int
	typ                      kernels.Type
	reduction                kernels.Op
	reproducible, uneven     bool
}

func hasShape(a *Arguments) bool {
	return a.Allocate == nil && a.Refusal == nil && a.label == "" && a.Placement == nil && a.Workspace == AnyWorkspace &&
		(!a.Uneven || a.Op != algorithms.AllToAll)
}

func (s *shape) set(in *scope, a *Arguments) {
	*s = shape{in, a.Custom, a.Algorithm, append(s.counts[:0], a.Counts...), a.Root, len(a.Src), len(a.Dst), a.Channels, a.Type, a.Reduction, a.Reproducible, a.Uneven}
}

func (s *shape) is(in *scope, a *Arguments) bool {
	return s.scope == in && s.custom == a.Custom && s.forced == a.Algorithm && slices.Equal(s.counts, a.Counts) &&
		s.root == a.Root && s.src == len(a.Src) && s.dst == len(a.Dst) && s.channels == a.Channels &&
		s.typ == a.Type && s.reduction == a.Reduction && s.reproducible == a.Reproducible && s.uneven == a.Uneven
}

// ready gives a call its job, its descriptor and its digest.
func (g *Group) ready(c *call) error {
	a := &c.request.Arguments
	j := g.jobs[a.Op].Get()
	c.job = j
	if hasShape(a) && j.shape.is(c.scope, a) {
		c.descriptor, c.digest = j.descriptor, j.digest
		return j.take(a)
	}
	j.shape.scope = nil
	err := g.describe(c)
	if j.descriptor = c.descriptor; err != nil {
		return err
	}
	if c.digest = c.hash(); hasShape(a) {
		j.shape.set(c.scope, a)
		j.digest = c.digest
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

// tally returns a step's state as a chunk opens.
func (j *job) tally(step *algorithms.Step, chunk int) tally {
	count := j.count(j.span(step), chunk)
	t := tally{waits: step.Waits, uses: step.Uses, size: int32(j.elemSize * count), plain: int32(j.elemSize * count)}
	if step.Partial {
		t.size = int32(j.partialSize * count)
	}
	return t
}

// measure works out what does not depend on the buffers' addresses.
func (j *job) measure() {
	j.first, j.roots = j.first[:0], j.roots[:0]
	j.chunks, j.expected = 1, slices.Grow(j.expected[:0], len(j.route.Peers))[:len(j.route.Peers)]
	j.peers = slices.Grow(j.peers[:0], len(j.route.Peers))[:len(j.route.Peers)]
	clear(j.expected)
	for i := range j.route.Steps {
		step := &j.route.Steps[i]
		if j.first = append(j.first, j.tally(step, 0)); step.Waits == 0 && step.Kind != algorithms.Receive {
			j.roots = append(j.roots, int32(i))
		}
		if length := j.span(step).Len; length > j.chunkLen && step.Kind != algorithms.Gate {
			chunks := (length + j.chunkLen - 1) / j.chunkLen
			if j.chunks = max(j.chunks, chunks); step.Kind == algorithms.Receive {
				j.expected[step.Peer] = max(j.expected[step.Peer], chunks)
			}
		}
	}
	if j.window = j.plan.Window(); len(j.lanes) < j.window {
		j.lanes = make([]lane, 1<<bits.Len(uint(j.window-1)))
	}
}
