package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster/muster/internal/sweep"
	"github.com/muster/muster/membership"
)

type simFlags struct {
	seed         uint64
	seeds, ranks int
	timeline     string
	trace, json  bool
}

func simCommand() *cobra.Command {
	var f simFlags
	cmd := &cobra.Command{
		Use:   "sim",
		Short: "Test Muster against faults, in a deterministic simulator",
		Long: "Test Muster against faults, with no sockets and no real time. Each seed draws a group, a workload and faults,\n" +
			"checks the invariants, and then demands progress. A seed always runs the same way.",
		Example: "  muster sim --seed 1 --seeds 1000\n  muster sim --seed 7 --timeline run.json",
		Args:    cobra.NoArgs,
		RunE:    f.run,
	}
	flags := cmd.Flags()
	flags.Uint64Var(&f.seed, "seed", 1, "the first seed")
	flags.IntVar(&f.seeds, "seeds", 1, "how many seeds to run")
	flags.IntVarP(&f.ranks, "ranks", "n", 0, "number of ranks (default drawn from 1 to 8)")
	flags.BoolVar(&f.json, "json", false, "print one JSON object per seed")
	flags.BoolVar(&f.trace, "trace", false, "print each event of one seed to standard error")
	flags.StringVar(&f.timeline, "timeline", "", "write one seed's run to this file, for ui.perfetto.dev")
	cmd.AddCommand(predictCommand())
	return cmd
}

func (f *simFlags) run(cmd *cobra.Command, _ []string) error {
	switch {
	case f.seeds < 1:
		return fmt.Errorf("--seeds is %d, and must be at least 1", f.seeds)
	case cmd.Flags().Changed("ranks") && (f.ranks < 1 || f.ranks > membership.MaxSize):
		return fmt.Errorf("--ranks is %d, and must be from 1 to %d", f.ranks, membership.MaxSize)
	case f.seeds > 1 && (f.trace || f.timeline != ""):
		return errors.New("--trace and --timeline show one seed; leave --seeds out")
	}
	if f.ranks <= 32 && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(600) // Little is live and all soon is garbage, so the default spends a third of the time collecting.
	}
	options := sweep.Options{Ranks: f.ranks}
	if f.trace {
		trace := bufio.NewWriter(os.Stderr)
		defer func() { _ = trace.Flush() }()
		options.Trace = trace
	}
	return withTimeline(f.timeline, func(timeline io.Writer) error {
		options.Timeline = timeline
		return f.sweep(options)
	})
}

// withTimeline gives run a new file, or nil if there is no path.
func withTimeline(path string, run func(io.Writer) error) error {
	if path == "" {
		return run(nil)
	}
	file, err := os.Create(path)
	if err != nil {
		return fmt.Errorf("--timeline: %w", err)
	}
	return errors.Join(run(file), file.Close())
}

func (f *simFlags) sweep(options sweep.Options) error {
	bar := progressbar.NewOptions(f.seeds,
		progressbar.OptionSetVisibility(f.seeds > 1 && !f.json && term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("seeds"),
		progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	endings, replay := make(map[sweep.Ending]int), ""
	start, faults, views := time.Now(), 0, 0
	for report := range sweep.All(f.seed, f.seeds, options) {
		endings[report.Ending]++
		if faults, views = faults+report.Faults, views+report.Views; !report.OK && replay == "" {
			replay = f.replay(report.Seed)
		}
		if err := f.print(report, bar); err != nil {
			return err
		}
	}
	if !f.json && f.seeds > 1 {
		fmt.Printf("%d seeds in %.1f s, with %d faults and %d views: %d finished, %d never formed a group, %d stopped by the rules, %d failed\n",
			f.seeds, time.Since(start).Seconds(), faults, views, endings[sweep.Finished], endings[sweep.Unformed], endings[sweep.Stopped], endings[sweep.Failed])
	}
	if replay != "" {
		return fmt.Errorf("%d of %d seeds failed; replay the first with: %s", endings[sweep.Failed], f.seeds, replay)
	}
	return nil
}

func (f *simFlags) replay(seed uint64) string {
	if f.ranks == 0 {
		return fmt.Sprintf("muster sim --seed %d --trace", seed)
	}
	return fmt.Sprintf("muster sim --seed %d --ranks %d --trace", seed, f.ranks)
}

func (f *simFlags) print(r sweep.Report, bar *progressbar.ProgressBar) error {
	defer func() { _ = bar.Add(1) }()
	if f.json {
		return json.NewEncoder(os.Stdout).Encode(r)
	}
	if r.OK && f.seeds > 1 {
		return nil
	}
	_ = bar.Clear()
	_, err := fmt.Printf("seed %d %s: %s\n  %d faults, %d views and %d frames in %.3f virtual seconds; trace hash %s\n",
		r.Seed, r.Ending, r.Plan, r.Faults, r.Views, r.Frames, r.Seconds, r.TraceHash)
	if !r.OK {
		_, err = fmt.Printf("%s\nreplay: %s\n", r.Error, f.replay(r.Seed))
	}
	return err
}
