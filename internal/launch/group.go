package launch

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"syscall"
)

// processGroup holds the ranks and whatever they start. Its leader is a shell that kills
// the group when its input ends, so nothing is left even if the launcher is killed.
type processGroup struct {
	leader   *exec.Cmd
	lifeline io.Closer
	killed   chan struct{}
}

const guard = `trap '' HUP INT QUIT TERM; echo; read line; kill -s KILL 0`

func newProcessGroup() (*processGroup, error) {
	leader := exec.Command("/bin/sh", "-c", guard)
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, inErr := leader.StdinPipe()
	ready, outErr := leader.StdoutPipe()
	err := errors.Join(inErr, outErr)
	if err == nil {
		err = leader.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start the job's process group: %w", err)
	}
	_, _ = ready.Read(make([]byte, 1)) // The trap is set.
	return &processGroup{leader, lifeline, make(chan struct{})}, nil
}

func (g *processGroup) start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.leader.Process.Pid}
	return cmd.Start()
}

func (g *processGroup) signal(s syscall.Signal) { _ = syscall.Kill(-g.leader.Process.Pid, s) }

func (g *processGroup) kill() {
	g.signal(syscall.SIGKILL)
	_ = g.leader.Wait() // It also closes the lifeline.
	close(g.killed)
}
