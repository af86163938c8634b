//go:build linux

// Recover kills one rank during a loop of 4 MiB all-reduces, and times from the SIGKILL
// until the slowest survivor has finished a small all-reduce in the new group. Muster and
// Open MPI's ULFM take turns, with each rank as the victim. From the repository's root:
//
//	benchmarks/peers/install
//	go run ./benchmarks/recover -ranks 4 -rounds 5
//
// It fails if Muster does not recover. Open MPI's failures are only counted.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"strings"
)

func main() {
	ranks := flag.Int("ranks", 4, "size of the group")
	rounds := flag.Int("rounds", 5, "times that each system loses each rank")
	transports := flag.String("transports", "shm,tcp", "links to try")
	victim := flag.Int("victim", -1, "be one of Muster's ranks, in a job that loses this one")
	flag.Parse()
	log.SetFlags(0)
	var err error
	if *victim >= 0 {
		err = playRank(context.Background(), *victim)
	} else {
		err = compare(*ranks, *rounds, strings.Split(*transports, ","))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func compare(ranks, rounds int, transports []string) error {
	if ranks < 2 || rounds < 1 {
		return errors.New("it takes at least 2 ranks and 1 round")
	}
	dir, err := os.MkdirTemp("", "muster-recover-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	openMPI, err := buildOpenMPI(dir)
	if err != nil {
		return err
	}
	fmt.Printf("%4s %6s  %-32s %-32s %s\n", "link", "victim", "Muster ms: median (range)", "Open MPI ms: median (range)", "x faster")
	for _, transport := range transports {
		var all times
		for victim := range ranks {
			row, err := takeTurns(trial{ranks, victim, transport}, rounds, openMPI)
			if err != nil {
				return err
			}
			row.print(transport, victim)
			all = times{slices.Concat(all.muster, row.muster), slices.Concat(all.openMPI, row.openMPI)}
		}
		all.print(transport, "any")
	}
	return nil
}

// times are in milliseconds. Open MPI has none for a trial that it failed.
type times struct{ muster, openMPI []float64 }

func takeTurns(t trial, rounds int, openMPI system) (row times, err error) {
	for range rounds {
		ours, err := system(runMuster).time(t)
		if err != nil {
			return row, fmt.Errorf("muster, %+v: %w", t, err)
		}
		row.muster = append(row.muster, ours)
		if theirs, err := openMPI.time(t); err != nil {
			log.Printf("openmpi, %+v: %v", t, err)
		} else {
			row.openMPI = append(row.openMPI, theirs)
		}
	}
	return row, nil
}

func (t times) print(transport string, victim any) {
	fmt.Printf("%4s %6v  %-32s %-32s %8.2f\n", transport, victim,
		summary(t.muster, len(t.muster)), summary(t.openMPI, len(t.muster)), median(t.openMPI)/median(t.muster))
}

func summary(values []float64, trials int) string {
	if len(values) == 0 {
		return "all failed"
	}
	text := fmt.Sprintf("%.1f (%.1f to %.1f)", median(values), slices.Min(values), slices.Max(values))
	if len(values) < trials {
		text += fmt.Sprintf(", %d failed", trials-len(values))
	}
	return text
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
