package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/bench"
	"github.com/muster/muster/internal/launch"
)

type benchFlags struct {
	ranks                         int
	sizes                         []string
	transport, buffers, algorithm string
	json, join                    bool
}

func benchCommand() *cobra.Command {
	var f benchFlags
	cmd := &cobra.Command{
		Use:     "bench OP",
		Short:   "Time a collective, and check its results",
		Long:    "Time a collective on float32 data across local processes, and check its results.\n\nOP is one of: " + strings.Join(bench.Ops(), ", "),
		Example: "  muster bench allreduce --ranks 4 --sizes 64,1K,16M",
		RunE:    f.run,
	}
	flags := cmd.Flags()
	flags.IntVarP(&f.ranks, "ranks", "n", 2, "number of ranks")
	flags.StringSliceVar(&f.sizes, "sizes", []string{"64", "1K", "64K", "1M", "16M"}, "bytes in the whole buffer")
	flags.StringVar(&f.transport, "transport", "", "shm or tcp (default $MUSTER_TRANSPORT, or shm)")
	flags.StringVar(&f.buffers, "buffers", "plain", "plain, for Go slices")
	flags.StringVar(&f.algorithm, "algorithm", "", "use this algorithm, not the planner's choice")
	flags.BoolVar(&f.json, "json", false, "print one JSON object per size")
	flags.BoolVar(&f.join, "join", false, "be one rank of the group that MUSTER_* describes, as when timing across hosts")
	return cmd
}

func (f *benchFlags) run(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("bench needs one operation of: %s", strings.Join(bench.Ops(), ", "))
	}
	op, err := bench.ParseOp(args[0])
	if err != nil {
		return err
	}
	sizes, err := f.parseSizes(op)
	if err = errors.Join(err, oneOf("transport", f.transport, "shm", "tcp"), oneOf("buffers", f.buffers, "plain")); err != nil {
		return err
	}
	if f.join {
		return asRank(cmd.Context(), f.transport, func(ctx context.Context, g *muster.Group) error { return f.measure(ctx, g, op, sizes) })
	}
	return startRanks(cmd, f.ranks)
}

func (f *benchFlags) parseSizes(op string) (sizes []int, err error) {
	if len(f.sizes) == 0 {
		return nil, errors.New("--sizes is empty")
	}
	for _, text := range f.sizes {
		size, err := bench.ParseSize(text)
		if err != nil {
			return nil, fmt.Errorf("--sizes: %w", err)
		}
		sizes = append(sizes, size)
	}
	if op == "barrier" {
		return []int{0}, nil
	}
	return sizes, nil
}

// oneOf checks the value of a flag, which may be unset.
func oneOf(flag, value string, allowed ...string) error {
	if value != "" && !slices.Contains(allowed, strings.ToLower(value)) {
		return fmt.Errorf("--%s is %q, and must be %s", flag, value, strings.Join(allowed, " or "))
	}
	return nil
}

// startRanks runs this same command line once per rank, with --join.
func startRanks(cmd *cobra.Command, ranks int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return runJob(cmd, launch.Job{Ranks: ranks, Command: slices.Concat([]string{self}, os.Args[1:], []string{"--join"}), Unlabelled: true})
}

func asRank(ctx context.Context, transport string, work func(context.Context, *muster.Group) error) error {
	config := muster.FromEnv()
	if transport != "" {
		config.Transport = transport
	}
	g, err := muster.Join(ctx, config)
	if err != nil {
		return err
	}
	return errors.Join(work(ctx, g), g.Close())
}

func (f *benchFlags) measure(ctx context.Context, g *muster.Group, op string, sizes []int) error {
	var options []muster.Option
	if f.algorithm != "" {
		options = append(options, muster.Algorithm(f.algorithm))
	}
	wrong := 0
	for i, size := range sizes {
		row, err := bench.Measure(ctx, g, op, size, options...)
		if err != nil {
			return err
		}
		if wrong += row.Wrong; g.Rank() == 0 {
			if err := f.print(row, i == 0); err != nil {
				return err
			}
		}
	}
	if wrong > 0 {
		return fmt.Errorf("%d elements were wrong", wrong)
	}
	return nil
}

func (f *benchFlags) print(row bench.Row, first bool) error {
	if f.json {
		return json.NewEncoder(os.Stdout).Encode(row)
	}
	if first {
		const header = "#%11s %12s %8s %12s %8s %8s %7s\n"
		fmt.Printf("# %s on %d ranks\n", row.Op, row.Ranks)
		fmt.Printf(header, "size", "count", "type", "time", "algbw", "busbw", "#wrong")
		fmt.Printf(header, "(B)", "(elements)", "", "(us)", "(GB/s)", "(GB/s)", "")
	}
	_, err := fmt.Printf("%12d %12d %8s %12.2f %8.2f %8.2f %7d\n", row.Bytes, row.Count, row.Type, row.Micros, row.AlgBW, row.BusBW, row.Wrong)
	return err
}
