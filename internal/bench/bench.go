// Package bench times collectives on float32 data, and checks their results.
package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster"
)

const (
	batches   = 5
	batchTime = 10 * time.Millisecond
	elemSize  = 4
)

// Row is the result for one size.
type Row struct {
	Op    string `json:"op"`
	Ranks int    `json:"ranks"`
	// Bytes is the whole buffer: the gathered output, or the input before scattering.
	Bytes int    `json:"bytes"`
	Count int    `json:"count"`
	Type  string `json:"type"`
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

// Measure times one of Ops at one size. Every rank calls it, and gets the same row.
func Measure(ctx context.Context, g *muster.Group, op string, bytes int, options ...muster.Option) (Row, error) {
	c := &cases[slices.Index(Ops(), op)]
	t := &timer{benchCase: c, buffers: newBuffers(g, bytes/elemSize, options), ctx: ctx}
	wrong := t.check()
	t.batch(2)
	calls := 1 + int(batchTime/(time.Duration(t.batch(2))+10*time.Microsecond))
	times := make([]float64, batches)
	for i := range times {
		times[i] = t.batch(calls)
	}
	slices.Sort(times)
	nanos := times[batches/2]
	wrong += t.check()
	algBW := float64(bytes) / nanos
	return Row{
		Op: op, Ranks: g.Size(), Bytes: bytes, Count: t.n, Type: "float32",
		Micros: nanos / 1e3, AlgBW: algBW, BusBW: algBW * c.bus(float64(g.Size())), Wrong: wrong,
	}, t.err
}

func newBuffers(g *muster.Group, n int, options []muster.Option) *buffers {
	b := &buffers{
		g: g, rank: g.Rank(), size: g.Size(), n: n, options: options,
		fresh: make([]float32, n), in: make([]float32, n), out: make([]float32, n),
	}
	for i := range b.fresh {
		b.fresh[i] = input(b.rank, i)
	}
	for rank := range b.size {
		b.counts = append(b.counts, 2*n*(rank+1)/(b.size*(b.size+1)))
	}
	return b
}

// timer makes calls until the first error.
type timer struct {
	*benchCase
	*buffers
	ctx context.Context
	err error
}

// batch returns the nanoseconds per call on the slowest rank. Before each call, and
// untimed, every rank rewrites its input and passes a barrier. Without the rewrite, a
// core would read stale lines from its own cache and look faster than in real use.
func (t *timer) batch(calls int) float64 {
	epoch, spent := time.Now(), time.Duration(0)
	for i := 0; i < calls && t.err == nil; i++ {
		copy(t.in, t.fresh)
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
	for i := range t.out {
		t.out[i] = -1
	}
	t.batch(1)
	return across(t, t.wrong(t.buffers), muster.Sum)
}

func across[T muster.Element](t *timer, value T, op muster.Op) T {
	values := []T{value}
	if t.err == nil {
		t.err = muster.AllReduce(t.ctx, t.g, values, values, op)
	}
	return values[0]
}
