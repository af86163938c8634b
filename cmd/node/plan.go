package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/bench"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/kernels"
	"github.com/muster/muster/membership"
)

type planFlags struct {
	ranks, cores                             int
	size, typ, reduction, algorithm          string
	transport, placement, hierarchy, profile string
	settings                                 algorithms.Settings
	reproducible, json                       bool
}

func planCommand() *cobra.Command {
	var f planFlags
	cmd := &cobra.Command{
		Use:     "plan OP",
		Short:   "Show which algorithm a call would get, and why",
		Long:    "Show which algorithm a call would get, why, and each candidate's steps, bytes and estimate. It starts no ranks.",
		Example: "  muster plan allreduce --ranks 8 --hosts 0-3/4-7 --size 64M",
		RunE:    f.run,
	}
	flags := cmd.Flags()
	flags.IntVarP(&f.ranks, "ranks", "n", 2, "number of ranks")
	flags.StringVar(&f.size, "size", "1M", "bytes in the whole buffer")
	flags.StringVar(&f.typ, "type", "float32", "element type")
	flags.StringVar(&f.reduction, "reduction", "sum", "a built-in reduction, or custom")
	flags.BoolVar(&f.reproducible, "reproducible", false, "as with muster.Reproducible")
	flags.StringVar(&f.algorithm, "algorithm", "", "force this algorithm")
	flags.StringVar(&f.placement, "hosts", "", "the ranks of each host, as in 0-3/4-7 (default one host)")
	flags.IntVar(&f.cores, "cores", runtime.NumCPU(), "cores of each host")
	flags.StringVar(&f.transport, "transport", host.Variable("TRANSPORT"), "shm or tcp")
	flags.StringVar(&f.hierarchy, "hierarchy", host.Variable("HIERARCHY"), "groups in place of the hosts, as in 0,2/1,3")
	flags.StringVar(&f.profile, "profile", host.Variable("PROFILE"), "a file from muster tune")
	flags.IntVar(&f.settings.Rails, "rails", 1, "connections between two members")
	flags.IntVar(&f.settings.Channels, "channels", 0, "slices of the buffer (default one per rail)")
	flags.BoolVar(&f.json, "json", false, "print JSON")
	return cmd
}

func (f *planFlags) run(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("plan needs one operation of: %s", strings.Join(bench.Ops(), ", "))
	}
	call, err := f.call(args[0])
	if err != nil {
		return err
	}
	topology, err := f.topology()
	if err = cmp.Or(err, f.settings.Validate()); err != nil {
		return err
	}
	if f.profile != "" {
		if f.settings.Profile, err = host.ReadProfile(f.profile); err != nil {
			return err
		}
		if err := f.settings.Profile.Fits(topology); err != nil {
			return err
		}
	}
	explanation, err := algorithms.NewPlanner(topology, f.settings).Explain(call)
	if err != nil {
		return err
	}
	if f.json {
		return json.NewEncoder(os.Stdout).Encode(explanation)
	}
	fmt.Printf("%v of %s on %v\n", call.Op, humanize.IBytes(uint64(call.Bytes)), topology)
	return printExplanation(explanation)
}

func (f *planFlags) call(opName string) (call algorithms.Call, err error) {
	name, badOp := bench.ParseOp(opName)
	size, badSize := bench.ParseSize(f.size)
	typ, badType := kernels.ParseType(f.typ)
	if err := cmp.Or(badOp, badSize, badType); err != nil {
		return call, err
	}
	call = algorithms.Call{Op: bench.Operation(name), Bytes: bench.Sizes(name, []int{size})[0], Widening: 1, Private: name == "alltoallv"}
	if f.algorithm != "" {
		if call.Forced, err = algorithms.Find(call.Op, f.algorithm); err != nil {
			return call, err
		}
	}
	if !call.Op.Reduces() {
		return call, nil
	}
	if strings.EqualFold(f.reduction, "custom") {
		call.Order = algorithms.RankOrder
	} else if call.Widening, err = widening(typ, f.reduction); err != nil {
		return call, err
	}
	if f.reproducible {
		call.Order = algorithms.LeftFold
	}
	return call, nil
}

func widening(typ kernels.Type, opName string) (int, error) {
	op, err := kernels.ParseOp(opName)
	if err != nil {
		return 0, err
	}
	reduction, err := kernels.For(typ, op)
	if err != nil {
		return 0, err
	}
	return reduction.PartialSize() / typ.Size(), nil
}

func (f *planFlags) topology() (*algorithms.Topology, error) {
	if f.ranks < 1 || f.ranks > membership.MaxSize || f.cores < 1 {
		return nil, fmt.Errorf("--ranks must be from 1 to %d, and --cores at least 1", membership.MaxSize)
	}
	t := algorithms.Uniform(f.ranks, f.ranks, f.cores, !strings.EqualFold(f.transport, "tcp"))
	hosts, badHosts := f.groups("hosts", f.placement)
	for i, ranks := range hosts {
		for _, rank := range ranks {
			t.Places[rank].Host = uint64(i)
		}
	}
	var badHierarchy error
	t.Hierarchy, badHierarchy = f.groups("hierarchy", f.hierarchy)
	return t, errors.Join(badHosts, badHierarchy, oneOf("transport", f.transport, "shm", "tcp"))
}

func (f *planFlags) groups(flag, text string) (algorithms.Hierarchy, error) {
	if text == "" {
		return nil, nil
	}
	groups, err := algorithms.ParseHierarchy(text)
	if err = cmp.Or(err, groups.Validate(f.ranks)); err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	return groups, nil
}

func printExplanation(e *algorithms.Explanation) error {
	fmt.Printf("chosen: %s, because %s\n", e.Algorithm, e.Reason)
	fmt.Printf("chunks of %s; channels: %d; rails: %d\n\n", humanize.IBytes(uint64(e.ChunkSize)), e.Channels, e.Rails)
	var table strings.Builder
	table.WriteString("algorithm\trounds\tsends\tbytes sent\testimate\t\n")
	for _, c := range e.Candidates {
		if c.Unfit != "" {
			fmt.Fprintf(&table, "%s\t-\t-\t-\t-\t%s\n", c.Algorithm, c.Unfit)
			continue
		}
		estimate := time.Duration(c.Micros * 1e3)
		fmt.Fprintf(&table, "%s\t%d\t%d\t%s\t%v\t%s\n", c.Algorithm, c.Rounds, c.Sends, humanize.IBytes(uint64(c.Bytes)), estimate.Round(estimate/1000), c.Note)
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	_, err := w.Write([]byte(table.String()))
	return errors.Join(err, w.Flush())
}
