// Package launch starts the ranks of a job on this host, and sees them all end.
package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/membership"
)

const (
	// reportFor lets the survivors of a failed rank print errors of their own.
	reportFor = time.Second
	// stopWithin is how long ranks have after a signal, before they are killed.
	stopWithin = 5 * time.Second
)

// Job is a program to run once per rank.
type Job struct {
	Ranks   int
	Command []string
	// Env is added to this process's environment.
	Env []string
	// KeepGoing leaves the other ranks running when one fails.
	KeepGoing bool
	// Stdin, if set, goes to rank 0.
	Stdin          *os.File
	Stdout, Stderr io.Writer
	// Unlabelled passes standard output on without the rank before each line.
	Unlabelled bool
	// Signals are passed on to the ranks. A second one kills them.
	Signals <-chan os.Signal
}

// ExitError says how the first rank to fail ended.
type ExitError struct {
	// Status is as a shell would report it.
	Status int
	text   string
}

func (e *ExitError) Error() string { return e.text }

// Run returns when no process of the job is left. It succeeds only if every rank did.
func (j Job) Run(ctx context.Context) error {
	if j.Ranks < 1 || j.Ranks > membership.MaxSize {
		return fmt.Errorf("cannot run %d ranks: the number must be from 1 to %d", j.Ranks, membership.MaxSize)
	}
	secret, err := host.LocalSecret()
	if err != nil {
		secret = rand.Text() // The job can run all the same. Only `muster status` is locked out.
	}
	options := host.Options{Size: j.Ranks, Job: host.Variable("JOB"), Launch: rand.Text(), Secret: secret}
	seed, stopSeed, err := host.Introduce(ctx, options)
	if err != nil {
		return err
	}
	defer stopSeed()
	group, err := newProcessGroup()
	if err != nil {
		return err
	}
	var output sync.WaitGroup
	defer output.Wait()
	defer group.kill()

	j.Env = append(j.Env[:len(j.Env):len(j.Env)],
		fmt.Sprint("MUSTER_SIZE=", j.Ranks), "MUSTER_SEEDS="+seed, "MUSTER_SECRET="+secret, "MUSTER_LAUNCH="+options.Launch,
		"MUSTER_LISTEN=", "MUSTER_ADVERTISE=")
	exits, console := make(chan error, j.Ranks), new(console)
	for rank := range j.Ranks {
		cmd, pipes, err := j.start(rank, group, console)
		if err != nil {
			return fmt.Errorf("cannot start rank %d: %w", rank, err)
		}
		go func() { exits <- exitError(rank, cmd.Wait()) }()
		for _, p := range pipes {
			output.Go(func() { p.relay(group.killed) })
		}
	}
	return j.await(ctx, group, exits)
}

func (j Job) start(rank int, group *processGroup, c *console) (*exec.Cmd, []*pipe, error) {
	cmd := exec.Command(j.Command[0], j.Command[1:]...)
	cmd.Env = append(append(os.Environ(), j.Env...), fmt.Sprint("MUSTER_RANK=", rank))
	if rank == 0 && j.Stdin != nil {
		cmd.Stdin = j.Stdin
	}
	label := fmt.Sprintf("[%*d] ", len(fmt.Sprint(j.Ranks-1)), rank)
	pipes := []*pipe{{console: c, out: j.Stdout, label: label}, {console: c, out: j.Stderr, label: label}}
	if j.Unlabelled {
		pipes[0].label = ""
	}
	var err error
	for i, stream := range []*io.Writer{&cmd.Stdout, &cmd.Stderr} {
		var end *os.File
		if pipes[i].in, end, err = os.Pipe(); err != nil {
			break
		}
		defer func() { _ = end.Close() }()
		*stream = end
	}
	if err == nil {
		err = group.start(cmd)
	}
	if err != nil {
		_, _ = pipes[0].in.Close(), pipes[1].in.Close()
	}
	return cmd, pipes, err
}

func (j Job) await(ctx context.Context, group *processGroup, exits <-chan error) (first error) {
	var terminate, kill <-chan time.Time
	stop := func(signal syscall.Signal) {
		if kill != nil {
			signal = syscall.SIGKILL
		}
		group.signal(signal)
		kill = time.After(stopWithin)
	}
	for running, cancelled := j.Ranks, ctx.Done(); running > 0; {
		select {
		case err := <-exits:
			running--
			if err != nil && first == nil {
				first = err
				if !j.KeepGoing {
					terminate = time.After(reportFor)
				}
			}
		case signal := <-j.Signals:
			stop(signal.(syscall.Signal))
		case <-terminate:
			if kill == nil {
				stop(syscall.SIGTERM)
			}
		case <-kill:
			stop(syscall.SIGKILL)
		case <-cancelled:
			first, cancelled = context.Cause(ctx), nil
			group.signal(syscall.SIGKILL)
		}
	}
	return first
}

func exitError(rank int, err error) error {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return &ExitError{128 + int(status.Signal()), fmt.Sprintf("rank %d was ended by a signal: %v", rank, status.Signal())}
	}
	return &ExitError{exit.ExitCode(), fmt.Sprintf("rank %d exited with status %d", rank, exit.ExitCode())}
}
