package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/bench"
	"github.com/muster/muster/internal/host"
)

type tuneFlags struct {
	groupFlags
	ops []string
	out string
}

func tuneCommand() *cobra.Command {
	var f tuneFlags
	cmd := &cobra.Command{
		Use:   "tune",
		Short: "Time every algorithm, and write a profile of the fastest",
		Long: `Time every algorithm, and write a profile of the fastest. Give its path to a job as
MUSTER_PROFILE. It holds only for the same number of ranks, placed in the same way.`,
		Example: "  muster tune --ranks 4 --out profile.json",
		Args:    cobra.NoArgs,
		RunE:    f.run,
	}
	f.register(cmd, "64", "1K", "8K", "64K", "256K", "1M", "4M", "16M")
	cmd.Flags().StringSliceVar(&f.ops, "ops", bench.TunableOps(), "operations")
	cmd.Flags().StringVarP(&f.out, "out", "o", "muster-profile.json", "where rank 0 writes the profile")
	return cmd
}

func (f *tuneFlags) run(cmd *cobra.Command, _ []string) error {
	sizes, err := f.check()
	if err != nil {
		return err
	}
	for i, text := range f.ops {
		if f.ops[i], _ = bench.ParseOp(text); !slices.Contains(bench.TunableOps(), f.ops[i]) {
			return fmt.Errorf("--ops has %q; those with a choice of algorithms are %s", text, strings.Join(bench.TunableOps(), ", "))
		}
	}
	return f.inGroup(cmd, func(ctx context.Context, g *muster.Group) error { return f.measure(ctx, g, sizes) })
}

func (f *tuneFlags) measure(ctx context.Context, g *muster.Group, sizes []int) error {
	const line = "%-14v %10v  %-22v %10v  %-22v %6v  %v\n"
	if g.Rank() == 0 {
		if err := host.CheckProfilePath(f.out); err != nil {
			return err
		}
		fmt.Printf(line, "operation", "bytes", "fastest", "time (us)", "without this profile", "ratio", "the others (us)")
	}
	profile := &algorithms.Profile{Version: algorithms.ProfileVersion, Ranks: g.Size(), Topology: g.Topology().String()}
	for _, op := range f.ops {
		for _, size := range bench.Sizes(op, sizes) {
			contest, err := bench.Compare(ctx, g, op, size)
			if err != nil {
				return err
			}
			profile.Entries = append(profile.Entries, contest.Entry())
			var others []string
			for _, row := range contest.Rows[1:] {
				others = append(others, fmt.Sprintf("%s %.2f", row.Algorithm, row.Micros))
			}
			if best, automatic := contest.Rows[0], contest.Automatic; g.Rank() == 0 {
				fmt.Printf(line, op, size, best.Algorithm, fmt.Sprintf("%.2f", best.Micros),
					automatic.Algorithm, fmt.Sprintf("%.2f", automatic.Micros/best.Micros), strings.Join(others, ", "))
			}
		}
	}
	if g.Rank() != 0 {
		return nil
	}
	if err := host.WriteProfile(f.out, profile); err != nil {
		return err
	}
	fmt.Printf("wrote %q\n", f.out)
	return nil
}
