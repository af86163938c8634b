// Package bench times collectives on float32 data, and checks their results.
package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
)

const (
	batches, raceBatches = 5, 9
	batchTime            = 10 * time.Millisecond
	elemSize             = 4
)

// Row is the result for one size.
type Row struct {
	Op    string `json:"op"`
	Ranks int    `json:"ranks"`
	// Bytes is the whole buffer: the gathered output, or the input before scattering.
	Bytes     int    `json:"bytes"`
	Count     int    `json:"count"`
	Type      string `json:"type"`
	Algorithm string `json:"algorithm"`
	// Device is the kind of device that held the buffers, if any, and Workspace the one that the calls used.
	Device    string `json:"device,omitempty"`
	Workspace string `json:"workspace,omitempty"`
	// Micros is the median over batches of the mean time of a call on the slowest rank.
	Micros float64 `json:"time_us"`
	// AlgBW and BusBW are in GB/s.
	AlgBW float64 `json:"algbw"`
	BusBW float64 `json:"busbw"`
	// Wrong counts wrong elements over all ranks.
	Wrong int `json:"wrong"`
}

// Ops returns the names of the operations that can be timed.
func Ops() []string {
	var names []string
	for _, c := range cases {
		names = append(names, c.name)
	}
	return names
}

// ParseOp returns an operation's name as Ops has it.
func ParseOp(text string) (string, error) {
	name := strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(text))
	if !slices.Contains(Ops(), name) {
		return "", fmt.Errorf("there is no operation %q; there are %s", text, strings.Join(Ops(), ", "))
	}
	return name, nil
}

func caseOf(op string) *benchCase { return &cases[slices.Index(Ops(), op)] }

// Operation returns the operation behind one of Ops.
func Operation(op string) algorithms.Operation { return caseOf(op).op }

// Sizes returns the sizes at which to time one of Ops. A barrier has only one.
func Sizes(op string, asked []int) []int {
	if Operation(op) == algorithms.Barrier {
		return []int{0}
	}
	return asked
}

// settleFor outlasts the gossip and the garbage collection that follow Join.
const settleFor = 50 * time.Millisecond

// Settle keeps the ranks busy until their start-up is over, so that it is not timed as part of the first size.
func Settle(ctx context.Context, g *muster.Group) error {
	for start, over := time.Now(), []bool{false}; !over[0]; {
		over[0] = time.Since(start) > settleFor
		if err := muster.AllReduce(ctx, g, over, over, muster.Or); err != nil {
			return err
		}
	}
	return nil
}

// Measure times one of Ops at one size. Every rank calls it, and gets the same row.
func Measure(ctx context.Context, g *muster.Group, op string, bytes int, options ...muster.Option) (Row, error) {
	rows, err := newTimer(ctx, g, caseOf(op), bytes).race(bytes, options)
	if err != nil {
		return Row{}, err
	}
	return rows[0], nil
}

// MeasureShared is Measure on buffers from muster.Alloc.
func MeasureShared(ctx context.Context, g *muster.Group, op string, bytes int, options ...muster.Option) (_ Row, err error) {
	t := newTimer(ctx, g, caseOf(op), bytes)
	both, err := muster.Alloc[float32](g, 3*t.n)
	if err != nil {
		return Row{}, err
	}
	t.in, t.out = both[:t.n:t.n], both[t.n:2*t.n]
	rows, err := t.race(bytes, options)
	return rows[0], errors.Join(err, muster.Free(g, both))
}

// race times one operation under several sets of options. They take turns, batch by
// batch, so that a change in the machine's speed meets them all alike.
func (t *timer) race(bytes int, contenders ...[]muster.Option) ([]Row, error) {
	rows, calls, times := make([]Row, len(contenders)), make([]int, len(contenders)), make([][]float64, len(contenders))
	for i, options := range contenders {
		var stats muster.Stats
		t.options = append(slices.Clip(options), muster.Report(&stats))
		rows[i] = Row{Op: t.name, Ranks: t.size, Bytes: bytes, Count: t.n, Type: "float32", Wrong: t.check()}
		rows[i].Algorithm, rows[i].Workspace, t.options = stats.Algorithm, stats.Workspace, options
		t.batch(2)
		calls[i] = 1 + int(batchTime/(time.Duration(t.batch(2))+10*time.Microsecond))
	}
	rounds := batches
	if len(contenders) > 1 {
		rounds = raceBatches
	}
	for range rounds {
		for i, options := range contenders {
			t.options = options
			times[i] = append(times[i], t.batch(calls[i]))
		}
	}
	for i, options := range contenders {
		slices.Sort(times[i])
		row, nanos := &rows[i], times[i][rounds/2]
		row.Micros, row.AlgBW = nanos/1e3, float64(t.n*elemSize)/nanos
		row.BusBW = row.AlgBW * t.bus(float64(t.size))
		t.options = options
		row.Wrong += t.check()
	}
	return rows, t.err
}

func newBuffers(g *muster.Group, n int) *buffers {
	b := &buffers{
		g: g, rank: g.Rank(), size: g.Size(), n: n, share: n / g.Size(),
		fresh: make([]float32, n), in: make([]float32, n),
	}
	for rank := range b.size {
		b.counts = append(b.counts, 2*n*(rank+1)/(b.size*(b.size+1)))
	}
	b.total, b.offset = algorithms.Shares{Counts: b.counts}.Before(b.size), algorithms.Shares{Counts: b.counts}.Before(b.rank)
	b.incoming = slices.Repeat(b.counts[b.rank:][:1], b.size)
	b.out = make([]float32, n, 2*n) // An uneven all-to-all gives the last rank nearly twice the mean.
	return b
}

// timer makes calls until the first error.
type timer struct {
	*benchCase
	*buffers
	memory memory
	ctx    context.Context
	err    error
}

func newTimer(ctx context.Context, g *muster.Group, c *benchCase, bytes int) *timer {
	b := newBuffers(g, bytes/elemSize)
	for i := range b.fresh {
		b.fresh[i] = input(b.rank, i)
	}
	return &timer{benchCase: c, buffers: b, memory: hostMemory{b}, ctx: ctx}
}

// memory is where the buffers of a call are.
type memory interface {
	// refill rewrites the input, and spoil the output.
	refill() error
	spoil() error
	// results returns the buffers in a form that the host can read.
	results() (*buffers, error)
}

type hostMemory struct{ *buffers }

// refill copies in pieces, since Go's copy of 1 MiB or more goes round the cache. That
// would leave the input in DRAM, unlike a computation, and unlike the peers' memcpy.
func (m hostMemory) refill() error {
	const piece = 512 << 10 / elemSize
	for at := 0; at < m.n; at += piece {
		copy(m.in[at:], m.fresh[at:min(at+piece, m.n)])
	}
	return nil
}

func (m hostMemory) spoil() error               { spoil(m.out); return nil }
func (m hostMemory) results() (*buffers, error) { return m.buffers, nil }

func spoil(values []float32) {
	for i := range values {
		values[i] = -1
	}
}

// batch returns the nanoseconds per call on the slowest rank. Before each call, and
// untimed, every rank rewrites its input and passes a barrier. Without the rewrite, a
// core would read stale lines from its own cache and look faster than in real use.
func (t *timer) batch(calls int) float64 {
	epoch, spent := time.Now(), time.Duration(0)
	for i := 0; i < calls && t.err == nil; i++ {
		if t.err = t.memory.refill(); t.err != nil {
			break
		}
		if t.err = muster.Barrier(t.ctx, t.g); t.err == nil {
			start := time.Since(epoch)
			t.err = t.call(t.ctx, t.buffers)
			spent += time.Since(epoch) - start
		}
	}
	return across(t, float64(spent)/float64(calls), muster.Max)
}

// check makes one call on a spoilt output, and counts the wrong elements of all ranks.
func (t *timer) check() int {
	t.err = cmp.Or(t.err, t.memory.spoil())
	t.batch(1)
	results, err := t.memory.results()
	wrong := 0
	if t.err = cmp.Or(t.err, err); t.op.Writes(t.rank, 0) {
		wrong = t.wrong(results)
	}
	return across(t, wrong, muster.Sum)
}

func across[T muster.Element](t *timer, value T, op muster.Op) T {
	values := []T{value}
	if t.err == nil {
		t.err = muster.AllReduce(t.ctx, t.g, values, values, op)
	}
	return values[0]
}
