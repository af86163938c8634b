package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/bench"
)

type benchFlags struct {
	groupFlags
	buffers, algorithm string
	json               bool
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
	f.register(cmd, "64", "1K", "64K", "1M", "16M")
	flags.StringVar(&f.buffers, "buffers", "plain", "plain, for Go slices")
	flags.StringVar(&f.algorithm, "algorithm", "", "use this algorithm, not the planner's choice")
	flags.BoolVar(&f.json, "json", false, "print one JSON object per size")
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
	sizes, err := f.check()
	if err = errors.Join(err, oneOf("buffers", f.buffers, "plain")); err != nil {
		return err
	}
	if f.algorithm != "" {
		if _, err := algorithms.Find(bench.Operation(op), f.algorithm); err != nil {
			return err
		}
	}
	return f.inGroup(cmd, func(ctx context.Context, g *muster.Group) error { return f.measure(ctx, g, op, bench.Sizes(op, sizes)) })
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
