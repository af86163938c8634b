package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/bench"
	"github.com/muster/muster/sim"
)

// mostPredictedBytes bounds the buffers of all ranks together, which are real.
const mostPredictedBytes = 4 << 30

type predictFlags struct {
	planFlags
	network  sim.Network
	gigabits float64
	timeline string
}

func predictCommand() *cobra.Command {
	f := predictFlags{planFlags: planFlags{cores: 1}}
	cmd := &cobra.Command{
		Use:     "predict OP",
		Short:   "Predict a call's time on a described network",
		Long:    "Predict the time of a call on float32 data, by running it over simulated links with a latency and a shared bandwidth.",
		Example: "  muster sim predict allreduce --ranks 8 --hosts 0-3/4-7 --size 64M --gbps 1",
		RunE:    f.run,
	}
	flags := cmd.Flags()
	flags.IntVarP(&f.ranks, "ranks", "n", 2, "number of ranks")
	flags.StringVar(&f.placement, "hosts", "", "the ranks of each host, as in 0-3/4-7 (default a host each)")
	flags.StringVar(&f.size, "size", "1M", "bytes in the whole buffer")
	flags.Float64Var(&f.gigabits, "gbps", 10, "gigabits a second of each link, each way")
	flags.DurationVar(&f.network.Latency, "latency", 25*time.Microsecond, "one way, between hosts")
	flags.IntVar(&f.settings.Rails, "rails", 1, "links of each host")
	flags.StringVar(&f.algorithm, "algorithm", "", "use this algorithm, not the planner's choice")
	flags.StringVar(&f.timeline, "timeline", "", "write the run to this file, for ui.perfetto.dev")
	flags.BoolVar(&f.json, "json", false, "print JSON")
	return cmd
}

func (f *predictFlags) run(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("predict needs one operation of: %s", strings.Join(bench.Ops(), ", "))
	}
	op, badOp := bench.ParseOp(args[0])
	size, badSize := bench.ParseSize(f.size)
	config, badGroup := f.config()
	if err := cmp.Or(badOp, badSize, badGroup); err != nil {
		return err
	}
	if size = bench.Sizes(op, []int{size})[0]; size*f.ranks > mostPredictedBytes {
		return fmt.Errorf("the simulator holds every rank's buffer, so --size times --ranks must not exceed %s", humanize.IBytes(mostPredictedBytes))
	}
	if f.algorithm != "" {
		if _, err := algorithms.Find(bench.Operation(op), f.algorithm); err != nil {
			return err
		}
	}
	return withTimeline(f.timeline, func(timeline io.Writer) error {
		config.Timeline = timeline
		p, err := bench.Predict(config, op, size, muster.Algorithm(f.algorithm))
		if err != nil {
			return err
		}
		if f.json {
			return json.NewEncoder(os.Stdout).Encode(p)
		}
		took := time.Duration(p.Micros * float64(time.Microsecond))
		_, err = fmt.Printf("%s of %s on %d ranks, by %s: %v\n", op, humanize.IBytes(uint64(size)), f.ranks, p.Algorithm, took.Round(time.Microsecond))
		return err
	})
}

func (f *predictFlags) config() (sim.Config, error) {
	topology, err := f.topology()
	if err = cmp.Or(err, f.settings.Validate()); err != nil {
		return sim.Config{}, err
	}
	if f.network.BitsPerSecond = f.gigabits * 1e9; !(f.gigabits >= 0.001) || f.network.Latency < 0 || f.network.Latency > time.Second {
		return sim.Config{}, errors.New("--gbps must be at least 0.001, and --latency from 0 to 1s")
	}
	config := sim.Config{Ranks: f.ranks, RanksPerHost: 1, Network: &f.network, Member: muster.Config{Rails: f.settings.Rails}}
	if f.placement != "" {
		for _, place := range topology.Places {
			config.Hosts = append(config.Hosts, int(place.Host))
		}
	}
	return config, nil
}
