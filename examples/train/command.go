package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

const usage = "usage: train [-steps N] [-batch N] [-seed N] FILE"

// Exit statuses, as shells use them.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

type settings struct {
	path         string
	steps, batch int
	seed         uint64
}

// exitAfter calls run with the command line's settings, and a context that Ctrl-C cancels.
func exitAfter(run func(context.Context, settings, io.Writer) error) {
	s, err := parseSettings(os.Args[1:], os.Stdout)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		exit(exitUsage, fmt.Errorf("%w\n%s", err, usage))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, s, os.Stdout); err != nil {
		if ctx.Err() != nil {
			exit(exitInterrupted, errors.New("interrupted"))
		}
		exit(exitFailed, err)
	}
}

func exit(status int, err error) {
	fmt.Fprintln(os.Stderr, "train:", err)
	os.Exit(status)
}

func parseSettings(args []string, help io.Writer) (settings, error) {
	var s settings
	flags := flag.NewFlagSet("train", flag.ContinueOnError)
	flags.IntVar(&s.steps, "steps", 4000, "number of updates to the weights")
	flags.IntVar(&s.batch, "batch", 128, "examples in each step, over all ranks together")
	flags.Uint64Var(&s.seed, "seed", 1, "decides the first weights, the batches and the sample")
	flags.SetOutput(io.Discard)
	err := flags.Parse(args)
	s.path = flags.Arg(0)
	switch {
	case errors.Is(err, flag.ErrHelp):
		_, _ = fmt.Fprintln(help, usage)
		flags.SetOutput(help)
		flags.PrintDefaults()
		return s, err
	case err != nil:
		return s, err
	case s.steps < 1:
		return s, fmt.Errorf("-steps is %d, and must be at least 1", s.steps)
	case s.batch < 1:
		return s, fmt.Errorf("-batch is %d, and must be at least 1", s.batch)
	case s.path == "":
		return s, errors.New("give a text file to train on")
	case flags.NArg() > 1:
		return s, fmt.Errorf("unexpected %q after the file; give one file, after any flags", flags.Arg(1))
	}
	return s, nil
}
