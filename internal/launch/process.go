package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/muster/muster/internal/host"
)

// ExitError says how a rank that failed ended.
type ExitError struct {
	// Status is as a shell would report it.
	Status int
	text   string
}

func (e *ExitError) Error() string { return e.text }

// killed also holds for a script that passes on the status of a child that was killed.
func (e *ExitError) killed() bool { return e.Status == 128+int(syscall.SIGKILL) }

// exit is the end of one process.
type exit struct {
	rank    int
	failure *ExitError
	at      time.Time
	lived   time.Duration
	join    host.JoinState
}

// start starts a process for a rank, whose end will come on r.exits.
func (r *run) start(rank int) (pid int, err error) {
	cmd := exec.Command(r.Command[0], r.Command[1:]...)
	cmd.Env = slices.Concat(os.Environ(), r.Env, []string{fmt.Sprint("MUSTER_RANK=", rank)})
	if r.Replace {
		box, err := host.OpenJoinBox()
		if err != nil {
			return 0, fmt.Errorf("cannot start rank %d: %w", rank, err)
		}
		r.boxes[rank], cmd.Env = box, append(cmd.Env, "MUSTER_JOIN_BOX="+box.Name())
	}
	if rank == 0 && r.Stdin != nil {
		cmd.Stdin = r.Stdin
	}
	if err := r.startLabelled(cmd, rank); err != nil {
		r.closeBox(rank)
		return 0, fmt.Errorf("cannot start rank %d: %w", rank, err)
	}
	started := time.Now()
	go func() {
		failure := failureOf(rank, cmd.Wait())
		r.exits <- exit{rank: rank, failure: failure, at: time.Now(), lived: time.Since(started)}
	}()
	return cmd.Process.Pid, nil
}

// closeBox returns the last report of a rank's process.
func (r *run) closeBox(rank int) (last host.JoinState) {
	if box := r.boxes[rank]; box != nil {
		last = box.State()
		box.Close()
		delete(r.boxes, rank)
	}
	return last
}

func (r *run) startLabelled(cmd *exec.Cmd, rank int) (err error) {
	label := fmt.Sprintf("[%*d] ", len(fmt.Sprint(r.Ranks-1)), rank)
	pipes := []*pipe{{console: &r.console, out: r.Stdout, label: label}, {console: &r.console, out: r.Stderr, label: label}}
	if r.Unlabelled {
		pipes[0].label = ""
	}
	for i, stream := range []*io.Writer{&cmd.Stdout, &cmd.Stderr} {
		var end *os.File
		if pipes[i].in, end, err = os.Pipe(); err != nil {
			return err
		}
		defer func() { _ = end.Close() }() // If there is no process, this ends the relay.
		*stream = end
		r.output.Go(func() { pipes[i].relay(r.group.killed) })
	}
	return r.group.start(cmd)
}

func failureOf(rank int, err error) *ExitError {
	exit, ok := errors.AsType[*exec.ExitError](err)
	switch {
	case err == nil:
		return nil
	case !ok:
		return &ExitError{1, fmt.Sprintf("rank %d: %v", rank, err)}
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return &ExitError{128 + int(status.Signal()), fmt.Sprintf("rank %d was ended by a signal: %v", rank, status.Signal())}
	}
	return &ExitError{exit.ExitCode(), fmt.Sprintf("rank %d exited with status %d", rank, exit.ExitCode())}
}
