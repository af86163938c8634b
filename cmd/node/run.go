package main

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/launch"
)

func runCommand() *cobra.Command {
	var job launch.Job
	cmd := &cobra.Command{
		Use:   "run -n RANKS -- PROGRAM [ARGS]",
		Short: "Start a program once per rank on this host",
		Long: `Start a program once per rank on this host. Each line of output is labelled with its rank.

The exit status is 0 only if every rank's is. When a rank fails the others are stopped,
unless --keep-going is given. Ctrl-C is passed on, and a second one kills the ranks.

With --replace a rank that dies gets a new process, which joins the running group. The program
must go on after a loss, as muster.RunSteps does. A rank that keeps failing is given up on.`,
		Example: "  muster run -n 4 -- ./train book.txt\n  muster run -n 4 --replace -- ./train book.txt",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("run needs a program, as in: muster run -n 4 -- ./train")
			}
			job.Command = args
			// A rank is not in the terminal's foreground, so reading the terminal would stop it.
			if info, err := os.Stdin.Stat(); err == nil && info.Mode()&os.ModeCharDevice == 0 {
				job.Stdin = os.Stdin
			}
			return runJob(cmd, job)
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().IntVarP(&job.Ranks, "ranks", "n", 2, "number of ranks")
	cmd.Flags().BoolVar(&job.KeepGoing, "keep-going", false, "leave the other ranks running when one fails")
	cmd.Flags().BoolVar(&job.Replace, "replace", false, "start a new process for a rank that fails, and leave the others running")
	return cmd
}

func runJob(cmd *cobra.Command, job launch.Job) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer signal.Stop(signals)
	job.Signals, job.Stdout, job.Stderr = signals, os.Stdout, os.Stderr
	return job.Run(cmd.Context())
}
