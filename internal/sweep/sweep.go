// Package sweep tests Muster in the simulator. Each seed draws a group, a workload and
// faults. The workload checks every result, outlasts the faults, and then demands that
// all who live get into one view and finish.
package sweep

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"runtime"
	"runtime/debug"

	"github.com/muster/muster/sim"
)

// Options are what a seed does not decide.
type Options struct {
	// Ranks, unless zero, replaces the drawn size of the first view.
	Ranks           int
	Trace, Timeline io.Writer
}

// Ending says how a run ended. Only Failed is wrong.
type Ending string

// The endings.
const (
	Finished Ending = "finished"
	// Unformed follows a fault during set-up.
	Unformed Ending = "unformed"
	// Stopped follows the loss of a quorum, of the minimum size, or of all who held the state.
	// Faults are drawn to avoid that, but a failed Join, a leave, or a view that is on its way can still bring it about.
	Stopped Ending = "stopped"
	Failed  Ending = "failed"
)

// Report is the outcome of one seed.
type Report struct {
	Seed      uint64  `json:"seed"`
	OK        bool    `json:"ok"`
	TraceHash string  `json:"trace_hash"`
	Ending    Ending  `json:"ending"`
	Ranks     int     `json:"ranks"`
	Faults    int     `json:"faults"`
	Views     int     `json:"views"`
	Frames    int     `json:"frames"`
	Seconds   float64 `json:"virtual_seconds"`
	Plan      string  `json:"plan"`
	Error     string  `json:"error,omitempty"`
}

// Run runs one seed.
func Run(seed uint64, options Options) Report {
	j := newJob(drawPlan(seed, options.Ranks))
	j.Trace, j.Timeline = options.Trace, options.Timeline
	result, err := j.run()
	report := Report{
		Seed: seed, OK: err == nil, TraceHash: fmt.Sprintf("%016x", result.TraceHash), Ending: j.ending, Ranks: j.Ranks,
		Faults: result.Faults, Views: result.Views, Frames: result.Frames, Seconds: result.Elapsed.Seconds(), Plan: j.String(),
	}
	if err != nil {
		report.Ending, report.Error = Failed, err.Error()
	}
	return report
}

func (j *job) run() (result sim.Result, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	result, err = sim.Run(j.Config, j.program)
	return result, errors.Join(j.wrong, j.checkReturnedBuffers(), err)
}

// All runs seeds from the first on, on every core, and yields their reports in order.
func All(first uint64, count int, options Options) iter.Seq[Report] {
	return func(yield func(Report) bool) {
		// Each core has a few seeds queued, so that a slow one does not leave it idle.
		cores := make(chan struct{}, runtime.GOMAXPROCS(0))
		var pending []chan Report
		defer func() {
			for _, report := range pending {
				<-report
			}
		}()
		for started := 0; started < count || len(pending) > 0; {
			if started < count && len(pending) < 4*cap(cores) {
				seed, report := first+uint64(started), make(chan Report, 1)
				started, pending = started+1, append(pending, report)
				cores <- struct{}{}
				go func() {
					report <- Run(seed, options)
					<-cores
				}()
				continue
			}
			report := <-pending[0]
			if pending = pending[1:]; !yield(report) {
				return
			}
		}
	}
}
