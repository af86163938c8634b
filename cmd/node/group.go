package main

import (
	"context"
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

// groupFlags are for the commands that time calls on a group.
type groupFlags struct {
	ranks     int
	sizes     []string
	transport string
	join      bool
	// prepare, if set, completes a rank's settings before it joins.
	prepare func(*muster.Config) error
}

func (f *groupFlags) register(cmd *cobra.Command, sizes ...string) {
	flags := cmd.Flags()
	flags.IntVarP(&f.ranks, "ranks", "n", 2, "number of ranks")
	flags.StringSliceVar(&f.sizes, "sizes", sizes, "bytes in the whole buffer")
	flags.StringVar(&f.transport, "transport", "", "shm or tcp (default $MUSTER_TRANSPORT, or shm)")
	flags.BoolVar(&f.join, "join", false, "start no ranks, but be one of the group that MUSTER_* describes, as across hosts")
}

// check returns the sizes.
func (f *groupFlags) check() (sizes []int, err error) {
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
	return sizes, oneOf("transport", f.transport, "shm", "tcp")
}

// oneOf checks the value of a flag, which may be unset.
func oneOf(flag, value string, allowed ...string) error {
	if value != "" && !slices.Contains(allowed, strings.ToLower(value)) {
		return fmt.Errorf("--%s is %q, and must be %s", flag, value, strings.Join(allowed, " or "))
	}
	return nil
}

// inGroup does work on every rank. Without --join, it runs this command line again for each, with it.
func (f *groupFlags) inGroup(cmd *cobra.Command, work func(context.Context, *muster.Group) error) error {
	if !f.join {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		command := slices.Concat([]string{self}, os.Args[1:])
		end := len(command)
		if dash := slices.Index(command, "--"); dash >= 0 {
			end = dash
		}
		return runJob(cmd, launch.Job{Ranks: f.ranks, Command: slices.Insert(command, end, "--join"), Unlabelled: true})
	}
	config := muster.FromEnv()
	if f.transport != "" {
		config.Transport = f.transport
	}
	if f.prepare != nil {
		if err := f.prepare(&config); err != nil {
			return err
		}
	}
	g, err := muster.Join(cmd.Context(), config)
	if err != nil {
		return err
	}
	if err = bench.Settle(cmd.Context(), g); err == nil {
		err = work(cmd.Context(), g)
	}
	return errors.Join(err, g.Close())
}
