package bench

import (
	"context"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/sim"
)

// Prediction is a call's time in the simulator.
type Prediction struct {
	Op        string `json:"op"`
	Ranks     int    `json:"ranks"`
	Bytes     int    `json:"bytes"`
	Algorithm string `json:"algorithm"`
	// Micros is the time on the slowest rank.
	Micros float64 `json:"time_us"`
}

// Predict runs one of Ops on a simulated network, as Measure would on a real one: with its links open, and after a barrier.
func Predict(config sim.Config, op string, bytes int, options ...muster.Option) (Prediction, error) {
	p, c := Prediction{Op: op, Ranks: config.Ranks, Bytes: bytes}, caseOf(op)
	_, err := sim.Run(config, func(ctx context.Context, g *muster.Group) error {
		var stats muster.Stats
		var took time.Duration
		b := newBuffers(g, bytes/elemSize)
		b.options = append([]muster.Option{muster.Report(&stats)}, options...)
		for range 2 {
			if err := muster.Barrier(ctx, g); err != nil {
				return err
			}
			start := sim.Now(ctx)
			if err := c.call(ctx, b); err != nil {
				return err
			}
			took = sim.Now(ctx) - start
		}
		if p.Micros = max(p.Micros, float64(took)/float64(time.Microsecond)); g.Rank() == 0 {
			p.Algorithm = stats.Algorithm
		}
		return nil
	})
	return p, err
}
