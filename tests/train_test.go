package tests

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestTrainingOutlivesEachRank(t *testing.T) {
	t.Parallel()
	trainThrough(t, "shm", 1500, []int{0, 2, 1, 0})
}

func TestHugeTrainingThrough200Kills(t *testing.T) {
	needMinutes(t)
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			victims := make([]int, 200)
			for i := range victims {
				victims[i] = i % trainers
			}
			rand.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
			trainThrough(t, transport, 20000, victims)
		})
	}
}

const trainers, batch = 4, 8

// trainThrough kills the given ranks of the example in turn. How many steps that takes
// depends on the machine, so a run that ends too soon is made again with more.
func trainThrough(t *testing.T, transport string, steps int, victims []int) {
	for ; ; steps *= 2 {
		job, began := startTraining(t, transport, steps), time.Now()
		kills := 0
		for kills < len(victims) && job.kill(victims[kills]) {
			kills++
		}
		job.patience = 5 * time.Minute
		job.exits(0).expect("are identical")
		t.Logf("%d steps and %d kills in %v", steps, kills, time.Since(began))
		if kills == len(victims) && !regexp.MustCompile("could join|has finished").MatchString(job.output()) {
			job.checkEnd(steps, kills)
			return
		}
	}
}

// training is the example under `muster run --replace`.
type training struct {
	*process
	// started counts the processes that each rank should have had.
	started [trainers]int
}

func startTraining(t *testing.T, transport string, steps int) *training {
	t.Helper()
	job := &training{started: [trainers]int{1, 1, 1, 1}}
	job.process = start(t, exec.Command(program(t, "node"), "run", "-n", strconv.Itoa(trainers), "--replace", "--",
		"sh", "-c", `echo pid $$; exec "$@"`, "sh",
		program(t, "train"), "-steps", strconv.Itoa(steps), "-batch", strconv.Itoa(batch), "../README.md"), "MUSTER_TRANSPORT="+transport)
	job.expect(`^\[0\] step +1/`)
	return job
}

// A trainer is one rank's latest process.
type trainer struct {
	pid, ordinal int
	hasState     bool
}

var trainerNews = regexp.MustCompile(`(?m)^\[(\d)\] (?:pid (\d+)|joined as)`)

func (job *training) trainers() (all [trainers]trainer) {
	for _, match := range trainerNews.FindAllStringSubmatch(job.stdout.String(), -1) {
		latest := &all[match[1][0]-'0']
		if pid, err := strconv.Atoi(match[2]); err == nil {
			*latest = trainer{pid: pid, ordinal: latest.ordinal + 1, hasState: latest.ordinal == 0}
		} else {
			latest.hasState = true
		}
	}
	return all
}

// kill does not wait for the group to be whole, so it also hits ranks that are recovering,
// starting, or giving or taking the state. It only spares the last copy of that.
func (job *training) kill(rank int) (inTime bool) {
	time.Sleep(rand.N(80 * time.Millisecond))
	var victim trainer
	over := false
	job.await(fmt.Sprint("chance to kill rank ", rank), func() bool {
		all := job.trainers()
		victim, over = all[rank], strings.Contains(job.output(), "are identical")
		for other, trainer := range all {
			if other != rank && trainer.hasState && trainer.ordinal == job.started[other] && victim.ordinal == job.started[rank] {
				return true
			}
		}
		return over
	})
	if over {
		return false
	}
	job.started[rank]++
	p, err := os.FindProcess(victim.pid)
	must(job.t, err)
	defer func() { _ = p.Release() }()
	return p.Kill() == nil
}

func (job *training) checkEnd(steps, kills int) {
	t := job.t
	for rank, trainer := range job.trainers() {
		if trainer.ordinal != job.started[rank] {
			t.Errorf("rank %d had %d processes, and %d were killed", rank, trainer.ordinal, job.started[rank]-1)
		}
	}
	if replaced := strings.Count(job.stderr.String(), "killed; replaced by process"); replaced != kills || strings.Count(job.stderr.String(), "\n") != kills {
		t.Errorf("want only a line for each of %d kills on standard error", kills)
	}
	digests := regexp.MustCompile(`SHA-256 \w+`).FindAllString(job.stdout.String(), -1)
	if len(digests) != trainers || len(slices.Compact(digests)) != 1 {
		t.Errorf("the ranks ended with weights %q", digests)
	}
	job.expect(fmt.Sprintf("each of the %d examples counted in exactly one step", steps*batch))
}
