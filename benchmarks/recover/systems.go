//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/internal/launch"
)

// A trial is one job, with one death.
type trial struct {
	ranks, victim int
	transport     string
}

// A system runs a trial, and returns all that it printed.
type system func(context.Context, trial) (string, error)

var recovered = regexp.MustCompile(`(?m)recovered (\d+\.\d+)$`)

// time returns the milliseconds that the slowest survivor took.
func (run system) time(t trial) (slowest float64, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 15*time.Second)
	defer cancel()
	output, err := run(ctx, t) // The kill alone may make it an error.
	matches := recovered.FindAllStringSubmatch(output, -1)
	if len(matches) != t.ranks-1 {
		return 0, fmt.Errorf("%d of %d survivors recovered (%s)\n%s", len(matches), t.ranks-1, fmt.Sprint(cmp.Or(ctx.Err(), err)), output)
	}
	for _, match := range matches {
		milliseconds, _ := strconv.ParseFloat(match[1], 64)
		slowest = max(slowest, milliseconds)
	}
	return slowest, nil
}

func runMuster(ctx context.Context, t trial) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	var output bytes.Buffer
	err = launch.Job{
		Ranks: t.ranks, Command: []string{self, "-victim", strconv.Itoa(t.victim)}, Env: []string{"MUSTER_TRANSPORT=" + t.transport},
		KeepGoing: true, Stdout: &output, Stderr: &output,
	}.Run(ctx)
	return output.String(), err
}

// buildOpenMPI compiles the peer's program into dir.
func buildOpenMPI(dir string) (system, error) {
	mpi := filepath.Join(cmp.Or(os.Getenv("PEERS_DIR"), os.ExpandEnv("$HOME/.cache/muster-peers")), "openmpi")
	program, lib := filepath.Join(dir, "mpi_recover"), filepath.Join(mpi, "lib")
	gcc := exec.Command("gcc", "-O2", "benchmarks/peers/mpi_recover.c", "-I"+mpi+"/include", "-L"+lib, "-Wl,-rpath,"+lib, "-lmpi", "-o", program)
	if output, err := gcc.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("cannot build Open MPI's side; run benchmarks/peers/install, and this from the repository's root: %w\n%s", err, output)
	}
	return func(ctx context.Context, t trial) (string, error) {
		flags := fmt.Sprintf("--allow-run-as-root --with-ft ulfm -n %d --oversubscribe --mca pml ob1 --mca btl self,%s --mca btl_tcp_if_include lo",
			t.ranks, map[string]string{"shm": "sm", "tcp": "tcp"}[t.transport])
		cmd := exec.CommandContext(ctx, filepath.Join(mpi, "bin/mpirun"), append(strings.Fields(flags), program, strconv.Itoa(t.victim))...)
		// On SIGKILL, mpirun would leave its ranks spinning.
		cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 10*time.Second
		output, err := cmd.CombinedOutput()
		return string(output), err
	}, nil
}
