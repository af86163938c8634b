package tests

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience turns a hang into a failure. It is no measure of speed.
const patience = 30 * time.Second

// process is a child of a test, which kills it at the end and shows its output on failure.
type process struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdin          io.Writer
	stdout, stderr transcript
	printed        chan struct{}
	exited         chan struct{}
	patience       time.Duration
}

// transcript is an output stream that can be read while it grows.
type transcript struct {
	mu    sync.Mutex
	text  strings.Builder
	grown chan<- struct{}
}

func (s *transcript) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case s.grown <- struct{}{}:
	default:
	}
	return s.text.Write(b)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// forking is held while a child has copies of this process's descriptors.
var forking sync.Mutex

// start runs cmd with the given variables, and none of the user's Muster settings.
func start(t *testing.T, cmd *exec.Cmd, env ...string) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, printed: make(chan struct{}, 1), exited: make(chan struct{}), patience: patience}
	p.stdout.grown, p.stderr.grown = p.printed, p.printed
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MUSTER_") })
	cmd.Env = slices.Concat(inherited, []string{"GORACE=atexit_sleep_ms=0"}, env)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &p.stdout, &p.stderr, patience
	var err error
	p.stdin, err = cmd.StdinPipe()
	must(t, err)
	forking.Lock()
	defer forking.Unlock()
	must(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // The status is in cmd.ProcessState.
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.exited
		if strings.Contains(p.output(), "DATA RACE") {
			t.Error("a child has a data race")
		}
		if t.Failed() {
			t.Logf("process %d, %q with %q: %v\n%s", cmd.Process.Pid, cmd.Args, env, cmd.ProcessState, p.output())
		}
	})
	return p
}

func (p *process) output() string { return p.stdout.String() + p.stderr.String() }

// expect waits for output that matches pattern, where ^ and $ bound a line, and returns the submatches.
func (p *process) expect(pattern string) []string {
	p.t.Helper()
	re := regexp.MustCompile("(?m)" + pattern)
	p.await(fmt.Sprintf("output that matches %#q", pattern), func() bool { return re.MatchString(p.output()) })
	return re.FindStringSubmatch(p.output())
}

// await waits until the process has printed enough to make a condition hold.
func (p *process) await(what string, holds func() bool) {
	p.t.Helper()
	for over, timeout := false, time.After(p.patience); !holds(); {
		if over {
			p.t.Fatalf("process %d gave no %s", p.cmd.Process.Pid, what)
		}
		select {
		case <-p.printed:
		case <-p.exited:
			over = true
		case <-timeout:
			over = true
		}
	}
}

// signalled is the status of a process that a signal ended.
const signalled = -1

// exits waits for the process to end with a status.
func (p *process) exits(status int) *process {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(p.patience):
		p.t.Fatalf("a process is still running after %v", p.patience)
	}
	if p.cmd.ProcessState.ExitCode() != status {
		p.t.Fatalf("a process ended with %v, want status %d", p.cmd.ProcessState, status)
	}
	return p
}

func (p *process) signal(s os.Signal) {
	p.t.Helper()
	must(p.t, p.cmd.Process.Signal(s))
}

// kill returns once the process is dead.
func (p *process) kill() {
	p.t.Helper()
	p.signal(os.Kill)
	p.exits(signalled)
}

// resume sends a line to standard input, which ends a rank's pause.
func (p *process) resume() {
	p.t.Helper()
	_, err := io.WriteString(p.stdin, "\n")
	must(p.t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
