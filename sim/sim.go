// Package sim runs a group in one goroutine, on a virtual clock and a modelled network.
// The ranks are the real actors, and a seed decides every delay and fault, so a run can be repeated exactly.
//
// Ranks change with the view, so the simulator speaks of processes. The first ones
// are numbered by the ranks that they join with, and newcomers follow in the order of their starts.
package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/membership"
)

// DefaultLimit is the virtual time after which a run counts as hung.
const DefaultLimit = 24 * time.Hour

// Config describes a run.
type Config struct {
	Seed  uint64
	Ranks int
	// RanksPerHost defaults to all of them on one host.
	RanksPerHost int
	// Hosts, if set, replaces RanksPerHost with the host of each rank, from 0.
	Hosts []int
	// Member is given to each rank's Join. Its settings for finding and reaching others have no effect.
	Member muster.Config
	// Devices is how many each process has, in place of Member.Devices. Group.Devices returns them, and each is a *device.Host.
	Devices int
	// Network, if set, replaces the drawn delays with those of real links.
	Network *Network

	// Faults are injected as written.
	Faults []Fault
	// RandomFaults is how many more the seed draws. They all heal, and no crash is drawn that
	// would take the quorum of the newest view. Newcomers are drawn if Member.MaxSize lets them in.
	RandomFaults int
	// Limit replaces DefaultLimit.
	Limit time.Duration

	// Trace, if set, gets a line for each event.
	Trace io.Writer
	// Timeline, if set, gets the run in Chrome's trace format, which Perfetto opens.
	Timeline io.Writer
}

// Result sums a run up.
type Result struct {
	// TraceHash covers every event, with its time and its data.
	TraceHash uint64
	// Elapsed is virtual time.
	Elapsed time.Duration
	// Frames and Links count what the ranks used.
	Frames, Links int
	// Faults counts those that struck, and Views those that were agreed.
	Faults, Views int
}

// Run joins each process, calls program for it, and closes its group. It returns the errors of
// all programs and any broken invariant: two views with one number, a leak, or a hang, with who waits where.
// A Join or a Close that fails because of a fault is no error, and a process that has crashed returns nothing.
//
// Programs take turns, changing over only inside Muster's calls. So they must make those
// calls from the goroutine that they were started on, and tell time by [Sleep] and [WithTimeout].
func Run(config Config, program func(ctx context.Context, g *muster.Group) error) (Result, error) {
	if err := config.check(); err != nil {
		return Result{}, fmt.Errorf("sim: %w", err)
	}
	s := &simulation{
		config: config, program: program, random: rand.New(rand.NewPCG(config.Seed, 0)),
		trace: newTrace(config.Trace, config.Timeline), undrawn: config.RandomFaults,
	}
	defer s.abandon()
	for rank := range config.Ranks {
		s.start(config.hostOf(rank), new(int32(rank)))
	}
	for _, f := range config.Faults {
		s.arm(f)
	}
	s.drawDuringSetUp()
	s.run()
	s.result.TraceHash = s.trace.hash
	result, unwritten := s.result, s.trace.timeline.close(s.now)
	s.trace = trace{} // What programs defer runs as they are unwound, and is no part of the run.
	return result, errors.Join(s.verdict(), s.closeDevices(), unwritten)
}

func (c *Config) hostOf(rank int) int {
	if c.Hosts != nil {
		return c.Hosts[rank]
	}
	return rank / cmp.Or(c.RanksPerHost, c.Ranks)
}

func (c *Config) check() error {
	switch {
	case c.Ranks < 1 || c.Ranks > membership.MaxSize || c.RanksPerHost < 0:
		return fmt.Errorf("needs 1 to %d ranks, and a number per host that is not negative", membership.MaxSize)
	case c.Hosts != nil && (len(c.Hosts) != c.Ranks || slices.Min(c.Hosts) < 0):
		return fmt.Errorf("needs a host for each of %d ranks, counted from 0, and has %v", c.Ranks, c.Hosts)
	case c.RandomFaults < 0 || c.Limit < 0:
		return errors.New("the number of faults, or the limit, is negative")
	case c.Network != nil && (c.Network.Latency < 0 || !(c.Network.BitsPerSecond >= 1)):
		return errors.New("a network needs at least a bit a second, and a latency that is not negative")
	}
	var errs []error
	for _, f := range c.Faults {
		errs = append(errs, f.check())
	}
	return errors.Join(errs...)
}
