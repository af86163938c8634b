package muster_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/sim"
)

func TestASequenceNumberIsUnsetUntilSet(t *testing.T) {
	var s, back muster.SequenceNum
	_, get := s.Get()
	_, both := s.GetAndIncrement()
	_, marshal := s.MarshalBinary()
	err := errors.Join(says(get, "not set"), says(both, "not set"), says(marshal, "not set"), says(s.Increment(), "not set"), says(s.UnmarshalBinary([]byte{1}), "8 bytes"))
	s.Set(1 << 32)
	var running sync.WaitGroup
	for range 258 {
		running.Go(func() { _ = s.Increment() })
	}
	running.Wait()
	data, _ := s.MarshalBinary()
	err = errors.Join(err, equal(data, []byte{2, 1, 0, 0, 1, 0, 0, 0}), back.UnmarshalBinary(data),
		gives("[4294967554 <nil>]")(back.GetAndIncrement()), gives("[4294967555 <nil>]")(back.Get()))
	if err != nil {
		t.Fatal(err)
	}
}

func TestEachGroupCountsItsOrderedCalls(t *testing.T) {
	simulate(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		sub, err := g.Split(ctx, 0, 0)
		transfer := pick(g, 0, muster.Send[int], muster.Recv[int])
		return errors.Join(err, transfer(ctx, g, []int{1}, 1-g.Rank(), 0), muster.Barrier(ctx, g, muster.Name("apart")), stillWorks(ctx, g),
			gives("[2 <nil>]")(g.Sequence().Get()), gives("[0 <nil>]")(sub.Sequence().Get()))
	})
}

func TestStatusNamesEveryStraggler(t *testing.T) {
	simulate(t, 9, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		sub, err := g.Split(ctx, 0, -g.Rank())
		err = errors.Join(err, stillWorks(ctx, sub))
		switch g.Rank() {
		case 0:
			sim.Sleep(ctx, 40*time.Minute)
		case 5:
			sim.Sleep(ctx, 20*time.Minute)
			status, failure := g.Status(ctx, 1)
			if failure != nil || len(status.Stalls) != 1 {
				return fmt.Errorf("status %v, %w", status, failure)
			}
			stall, late := status.Stalls[0], status.Members[0].Groups[1]
			err = errors.Join(err, equal(stall.Missing, []int32{0, 5}), equal(stall.Waiting, []int32{1, 2, 3, 4, 6, 7, 8}),
				says(errors.New(stall.Title), "barrier #2"), says(errors.New(late.Finished[0].Title), "all-reduce #1"))
		}
		return errors.Join(err, muster.Barrier(ctx, sub))
	})
}

func TestStatusShowsWhoLeftAndWhatWasFoundTooLate(t *testing.T) {
	simulate(t, 3, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		pair, err := g.Subgroup(ctx, []int{0, 1})
		if pair == nil {
			return err
		}
		for range 1100 {
			err = errors.Join(err, muster.Barrier(ctx, pair))
		}
		_ = muster.Broadcast(ctx, pair, []int{0}, g.Rank())
		sim.Sleep(ctx, time.Second)
		status, failure := g.Status(ctx, 5000)
		if failure != nil {
			return failure
		}
		return errors.Join(err, gives("[left the group 1024]")(status.Members[2].Trouble+" "+fmt.Sprint(len(status.Members[0].Groups[1].Finished))),
			says(errors.New(fmt.Sprint(status.Members[0].Disagreements, status.Members[1].Disagreements)), "broadcast #1101"), muster.Barrier(ctx, pair))
	})
}

func metric(g *muster.Group, name string) float64 {
	recorder := httptest.NewRecorder()
	g.Handler().ServeHTTP(recorder, httptest.NewRequest("GET", "/metrics", nil))
	match := regexp.MustCompile(`(?m)^muster_` + name + `.*} (.*)$`).FindStringSubmatch(recorder.Body.String())
	value, _ := strconv.ParseFloat(match[1], 64)
	return value
}

func TestASlowRankWaitsLeast(t *testing.T) {
	late := make(chan struct{})
	var waits [2]float64
	live(t, 2, muster.Config{}, func(ctx context.Context, g *muster.Group) error {
		var work muster.Work
		metric(g, "links")
		if g.Rank() == 1 {
			<-late
		}
		err := sumOf[float32](ctx, g, 1<<20, muster.Async(&work))
		if g.Rank() == 0 {
			// The wait shows while the call is still stuck.
			for metric(g, "wait_seconds_total") < 0.5 {
			}
			err = errors.Join(err, gives("[1 0]")(metric(g, "calls_running"), metric(g, "transfer_seconds_total")))
			close(late)
		}
		err = errors.Join(err, work.Wait(), gives("[1 4.194304e+06 true]")(
			metric(g, `calls_total\{op="all-reduce"`), metric(g, "sent_bytes_total"), metric(g, "transfer_seconds_total") > 0))
		waits[g.Rank()] = metric(g, "wait_seconds_total")
		return err
	})
	if waits[1] >= waits[0] {
		t.Fatalf("the ranks waited %v seconds", waits)
	}
}
