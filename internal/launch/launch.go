// Package launch starts the ranks of a job on this host, and sees them all end.
package launch

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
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
	// strandedEvery is how often the launcher looks for replacements that have nobody left to join.
	strandedEvery = 200 * time.Millisecond
)

// Job is a program to run once per rank.
type Job struct {
	Ranks   int
	Command []string
	// Env is added to this process's environment.
	Env []string
	// KeepGoing leaves the other ranks running when one fails.
	KeepGoing bool
	// Replace starts a new process for a rank that fails, and leaves the others running.
	Replace bool
	// Stdin, if set, goes to rank 0.
	Stdin          *os.File
	Stdout, Stderr io.Writer
	// Unlabelled passes standard output on without the rank before each line.
	Unlabelled bool
	// Signals are passed on to the ranks. A second one kills them.
	Signals <-chan os.Signal
}

// Run returns when no process of the job is left. It succeeds only if every rank did,
// or with Replace, was replaced by a process that did, or was killed as the others finished.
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
	r := &run{Job: j, group: group, exits: make(chan exit, j.Ranks), running: j.Ranks, ledger: newLedger(j.Ranks), boxes: make(map[int]*host.JoinBox)}
	defer r.output.Wait()
	defer group.kill()

	r.Env = append(slices.Clip(j.Env),
		fmt.Sprint("MUSTER_SIZE=", j.Ranks), "MUSTER_SEEDS="+seed, "MUSTER_SECRET="+secret, "MUSTER_LAUNCH="+options.Launch,
		"MUSTER_LISTEN=", "MUSTER_ADVERTISE=", "MUSTER_JOIN_BOX=")
	if j.Replace {
		r.Env = append(r.Env, "MUSTER_MAX_SIZE="+cmp.Or(strings.TrimLeft(host.Variable("MAX_SIZE"), "0"), strconv.Itoa(j.Ranks)))
	}
	for rank := range j.Ranks {
		if _, err := r.start(rank); err != nil {
			return err
		}
	}
	return r.await(ctx)
}

// run is a job that has started.
type run struct {
	Job
	group   *processGroup
	console console
	output  sync.WaitGroup
	exits   chan exit
	running int
	ledger  *ledger
	// boxes has one for each running rank, if ranks are replaced.
	boxes map[int]*host.JoinBox
}

func (r *run) await(ctx context.Context) (first error) {
	var terminate, kill <-chan time.Time
	stop := func(signal syscall.Signal) {
		if kill != nil {
			signal = syscall.SIGKILL
		}
		r.group.signal(signal)
		kill = time.After(stopWithin)
	}
	look := time.NewTicker(strandedEvery)
	defer look.Stop()
	if !r.Replace {
		look.Stop()
	}
	for cancelled := ctx.Done(); r.running > 0; {
		select {
		case e := <-r.exits:
			r.running--
			if e.join = r.closeBox(e.rank); r.Replace && kill == nil {
				r.replace(e)
			} else if e.failure != nil && first == nil {
				first = e.failure
				if !r.KeepGoing {
					terminate = time.After(reportFor)
				}
			}
		case <-look.C:
			if r.stranded() {
				r.ledger.deserted = true
				r.group.signal(syscall.SIGKILL)
			}
		case signal := <-r.Signals:
			stop(signal.(syscall.Signal))
		case <-terminate:
			if kill == nil {
				stop(syscall.SIGTERM)
			}
		case <-kill:
			stop(syscall.SIGKILL)
		case <-cancelled:
			first, cancelled = context.Cause(ctx), nil
			stop(syscall.SIGKILL)
		}
	}
	return cmp.Or(first, r.ledger.verdict())
}

// replace starts a new process in place of one that has ended, if the ledger allows, and says what it did.
func (r *run) replace(e exit) {
	again, news := r.ledger.enter(e, r.running)
	if again {
		if pid, err := r.start(e.rank); err == nil {
			r.running++
			news += fmt.Sprintf("; replaced by process %d", pid)
		} else {
			r.ledger.fail(e.failure)
			news += fmt.Sprintf("; not replaced: %v", err)
		}
	}
	if news != "" {
		r.console.print(r.Stderr, "muster: ", []byte(news))
	}
}

// stranded reports whether the group has ended, and only replacements are left, waiting to be let in.
// They cannot always tell, since to them the group may live on in members that they never met.
func (r *run) stranded() bool {
	for rank, box := range r.boxes {
		if r.ledger.ranks[rank].replaced == nil || box.State() != host.Joining {
			return false
		}
	}
	return r.ledger.formed
}
