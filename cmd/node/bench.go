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
	deviceFlags
	buffers, algorithm string
	json               bool
}

func benchCommand() *cobra.Command {
	var f benchFlags
	cmd := &cobra.Command{
		Use:   "bench OP",
		Short: "Time a collective, and check its results",
		Long: "Time a collective on float32 data across local processes, and check its results.\n\nOP is one of: " + strings.Join(bench.Ops(), ", ") +
			"\n\nWith --device, OP may also be copies, which times pinned and device copies in one process.",
		Example: "  muster bench allreduce --ranks 4 --sizes 64,1K,16M\n  muster bench broadcast --device cuda --workspace host --sizes 1M,1G",
		RunE:    f.run,
	}
	flags := cmd.Flags()
	f.register(cmd, "64", "1K", "64K", "1M", "16M")
	flags.StringVar(&f.buffers, "buffers", "plain", "plain, for Go slices, or shared, for muster.Alloc")
	flags.StringVar(&f.algorithm, "algorithm", "", "use this algorithm, not the planner's choice")
	flags.StringVar(&f.kind, "device", "", "keep the buffers on a device: cuda, where rank r takes GPU r mod their number, or host, which is no GPU")
	flags.StringVar(&f.workspace, "workspace", "", "with --device, force a workspace: host or device")
	flags.BoolVar(&f.json, "json", false, "print one JSON object per size")
	return cmd
}

func (f *benchFlags) run(cmd *cobra.Command, args []string) (err error) {
	if len(args) != 1 {
		return fmt.Errorf("bench needs one operation of: %s", strings.Join(bench.Ops(), ", "))
	}
	sizes, err := f.check()
	if err = errors.Join(err, oneOf("buffers", f.buffers, "plain", "shared"), f.checkDevice()); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeDevices(f.opened)) }()
	if args[0] == "copies" {
		return f.timeCopies(sizes)
	}
	op, err := bench.ParseOp(args[0])
	if err != nil {
		return err
	}
	if f.kind != "" {
		if err := bench.CheckOnDevice(op); err != nil {
			return err
		}
		f.prepare = f.openDevice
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
	if f.workspace != "" {
		options = append(options, workspaces[f.workspace])
	}
	measure := func(size int) (bench.Row, error) {
		if f.kind != "" {
			return bench.MeasureOn(ctx, g, f.opened[0], op, size, options...)
		}
		if strings.EqualFold(f.buffers, "shared") {
			return bench.MeasureShared(ctx, g, op, size, options...)
		}
		return bench.Measure(ctx, g, op, size, options...)
	}
	return f.tabulate(len(sizes), g.Rank() == 0, func(i int) (bench.Row, error) { return measure(sizes[i]) })
}

// tabulate prints rows as they come, if asked to, and fails if any has wrong elements.
func (f *benchFlags) tabulate(rows int, prints bool, next func(index int) (bench.Row, error)) error {
	wrong, heading := 0, ""
	for i := range rows {
		row, err := next(i)
		if err != nil {
			return err
		}
		if wrong += row.Wrong; prints {
			previous := heading
			heading = fmt.Sprintf("%s on %d ranks%s", row.Op, row.Ranks, f.placement(row))
			if err := f.print(row, heading, heading != previous); err != nil {
				return err
			}
		}
	}
	if wrong > 0 {
		return fmt.Errorf("%d elements were wrong", wrong)
	}
	return nil
}

func (f *benchFlags) print(row bench.Row, heading string, first bool) error {
	if f.json {
		return json.NewEncoder(os.Stdout).Encode(row)
	}
	if first {
		const header = "#%11s %12s %8s %12s %8s %8s %7s\n"
		fmt.Println("#", heading)
		fmt.Printf(header, "size", "count", "type", "time", "algbw", "busbw", "#wrong")
		fmt.Printf(header, "(B)", "(elements)", "", "(us)", "(GB/s)", "(GB/s)", "")
	}
	_, err := fmt.Printf("%12d %12d %8s %12.2f %8.2f %8.2f %7d\n", row.Bytes, row.Count, row.Type, row.Micros, row.AlgBW, row.BusBW, row.Wrong)
	return err
}
