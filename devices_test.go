package muster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/actors"
	"github.com/muster/muster/device"
	"github.com/muster/muster/sim"
)

func onSimulatedDevices(t *testing.T, config sim.Config, seeds uint64, f func(context.Context, *accelerator) error) {
	t.Helper()
	config.Devices, config.Member.ChunkSize = max(1, config.Devices), tinyChunk
	for config.Seed = range seeds {
		_, err := sim.Run(config, func(ctx context.Context, g *muster.Group) error {
			return withAccelerator(g, 0, func(a *accelerator) error { return f(ctx, a) })
		})
		if err != nil {
			t.Fatalf("seed %d: %v", config.Seed, err)
		}
	}
}

var errWrongSum = errors.New("a call succeeded with a wrong sum")

// sumOn all-reduces values that no other round has, so that a slot that is used again too soon shows.
func sumOn(ctx context.Context, a *accelerator, g *muster.Group, round int, options ...muster.Option) error {
	data := series(100, func(i int) int32 { return int32(1000*round + i) })
	want := series(len(data), func(i int) int32 { return data[i] * int32(g.Size()) })
	moved, fetch := moveTo(a, data)
	err := muster.AllReduce(ctx, g, moved, moved, muster.Sum, append([]muster.Option{a.option()}, options...)...)
	if a.note(fetch()); err == nil && !slices.Equal(data, want) {
		return errWrongSum
	}
	return err
}

func TestDeviceCallWithoutItsStreamMissesTheInput(t *testing.T) {
	for _, w := range workspaces {
		wrong := 0
		onSimulatedDevices(t, sim.Config{Ranks: 2}, 4, func(ctx context.Context, a *accelerator) error {
			a.late = true
			if errors.Is(sumOn(ctx, a, a.g, 1, muster.On(a.Device), muster.Workspace(w)), errWrongSum) {
				wrong++
			}
			return nil
		})
		if wrong == 0 {
			t.Errorf("in the %v workspace, the slow kernel does not expose a missing wait", w)
		}
	}
}

func TestDeviceWorkspaceIsChosenOnlyWhereItIsPossible(t *testing.T) {
	choice := func(want string, obstacle string) func(context.Context, *accelerator) error {
		return func(ctx context.Context, a *accelerator) error {
			var stats muster.Stats
			err := errors.Join(sumOn(ctx, a, a.g, 1, muster.Report(&stats)), equal([]string{stats.Workspace}, []string{want}))
			if forced := sumOn(ctx, a, a.g, 2, muster.Workspace(muster.DeviceWorkspace)); obstacle == "" {
				return errors.Join(err, forced)
			} else {
				return errors.Join(err, says(forced, "the device workspace is impossible: "+obstacle), stillWorks(ctx, a.g))
			}
		}
	}
	onSimulatedDevices(t, sim.Config{Ranks: 3}, 1, choice("device", ""))
	onSimulatedDevices(t, sim.Config{Ranks: 3, RanksPerHost: 2}, 1, choice("host", "ranks 0 and 2 are on different hosts"))
	live(t, 2, muster.Config{Devices: []device.Device{hostDevice(t, device.HostConfig{NoSharing: true})}}, func(ctx context.Context, g *muster.Group) error {
		return withAccelerator(g, 0, func(a *accelerator) error {
			return choice("host", "the processes of ranks 0 and 1 cannot share device memory")(ctx, a)
		})
	})
}

func TestDeviceAndHostRanksShareAGroup(t *testing.T) {
	var joined atomic.Int32
	d := hostDevice(t, device.HostConfig{})
	configure := func(config *muster.Config) {
		if joined.Add(1) > 1 {
			config.Devices = []device.Device{d}
		}
	}
	liveEach(t, 3, muster.Config{ChunkSize: 64}, configure, func(ctx context.Context, g *muster.Group) error {
		if len(g.Devices()) > 0 {
			return withAccelerator(g, 0, func(a *accelerator) error { return sumOn(ctx, a, g, 0) })
		}
		data := series(100, func(i int) int32 { return int32(i) })
		return errors.Join(muster.AllReduce(ctx, g, data, data, muster.Sum), equal(data, series(100, func(i int) int32 { return int32(3 * i) })))
	})
}

func TestDeviceMistakesAreErrors(t *testing.T) {
	stranger := hostDevice(t, device.HostConfig{})
	onSimulatedDevices(t, sim.Config{Ranks: 2, Devices: 2}, 1, func(ctx context.Context, a *accelerator) error {
		g, inHost, on := a.g, make([]int32, 8), muster.On(a.Device)
		buffer, fetch := moveTo(a, make([]int32, 8))
		sum := func(data []int32, options ...muster.Option) error {
			return muster.AllReduce(ctx, g, data, data, muster.Sum, options...)
		}
		plan := func(root, source int, streams []device.Stream, buffers ...[]int32) error {
			_, err := muster.NewBroadcastPlan(g, buffers, root, source, streams)
			return err
		}
		second := func(_ any, err error) error { return err }
		return errors.Join(
			says(sum(inHost, on), "src is in host memory"),
			says(sum(buffer), "src is in device memory; say so with muster.On"),
			says(sum(buffer, muster.On(g.Devices()[1])), "src is on another device"),
			says(sum(buffer, muster.On(stranger)), "not one of Config.Devices"),
			says(sum(buffer, muster.On(nil)), "the device is nil"),
			says(sum(inHost, muster.Workspace(muster.DeviceWorkspace)), "needs buffers on a device"),
			says(sum(buffer, on, muster.Workspace(pick(g, 0, muster.HostWorkspace, muster.DeviceWorkspace))), "disagree on workspace: host on rank 0, device on rank 1"),
			says(second(muster.SliceOn[int32](g, a.Device, device.PtrOf(inHost), 8)), "not in that device's memory"),
			says(second(muster.SliceOn[int32](g, a.Device, device.PtrOf(buffer), 1000)), "invalid call"),
			says(second(muster.SliceOn[int32](g, a.Device, device.PtrOf(buffer)+1, 1)), "not aligned"),
			says(second(muster.AllocOn[int32](g, a.Device, -1)), "cannot have -1 elements"),
			says(second(muster.AllocOn[int32](g, a.Device, 1<<40)), "out of memory"),
			says(plan(0, 0, []device.Stream{0, 0}, buffer), "2 streams for 1 buffers"),
			says(plan(g.Rank(), 1, nil, buffer), "source 1 is not an index of 1 buffers"),
			says(plan(2, 0, nil, buffer), "root 2 is not a rank"),
			says(plan(0, 0, nil, buffer, inHost), "buffer 1 is in host memory"),
			says(plan(0, 0, nil, buffer[:4], buffer[2:6]), "buffer 1 overlaps"),
			says(plan(0, 0, nil, buffer[:4], buffer[4:7]), "buffer 1 has 3 elements"),
			fetch(), sumOn(ctx, a, g, 1),
		)
	})
}

func TestDeviceWithNoRoomForItsWorkspaceFailsOnlyThatCall(t *testing.T) {
	config := muster.Config{Devices: []device.Device{hostDevice(t, device.HostConfig{Memory: 1 << 20})}}
	live(t, 2, config, func(ctx context.Context, g *muster.Group) error {
		return withAccelerator(g, 0, func(a *accelerator) error {
			return errors.Join(says(sumOn(ctx, a, g, 1), "out of memory"), sumOn(ctx, a, g, 2, muster.Workspace(muster.HostWorkspace)))
		})
	})
}

func TestDeviceThatFailsTellsThePeers(t *testing.T) {
	for _, w := range workspaces {
		onSimulatedDevices(t, sim.Config{Ranks: 3}, 8, func(ctx context.Context, a *accelerator) error {
			g, h := a.g, a.Device.(*device.Host)
			data, err := muster.AllocOn[int32](g, h, 1000)
			var work muster.Work
			a.note(errors.Join(err, muster.AllReduce(ctx, g, data, data, muster.Sum, a.option(), muster.Workspace(w), muster.Async(&work))))
			if sim.Sleep(ctx, 50*time.Microsecond); g.Rank() == 1 {
				h.Fail("an illegal address")
			}
			for _, err := range []error{work.Wait(), muster.AllReduce(ctx, g, data, data, muster.Sum, a.option(), muster.Workspace(w))} {
				if a.note(says(err, "an illegal address")); errors.Is(err, device.ErrFailed) != (g.Rank() == 1) {
					return fmt.Errorf("got %w", err)
				}
			}
			status, err := g.Status(ctx, 0)
			if err != nil || status.Members[1].Devices[0].Failure == "" || status.Members[0].Devices[0].Failure != "" {
				return fmt.Errorf("status is %v, %w", status, err)
			}
			return errors.Join(stillWorks(ctx, g), muster.FreeOn(h, data))
		})
	}
}

func TestDeviceCallBehindAnEndlessKernelHonoursItsContext(t *testing.T) {
	onSimulatedDevices(t, sim.Config{Ranks: 2}, 4, func(ctx context.Context, a *accelerator) error {
		data, fetch := moveTo(a, make([]int32, 100))
		release, err := a.Device.(*device.Host).Hold(a.stream)
		short, cancel := sim.WithTimeout(ctx, time.Second)
		defer cancel()
		late := muster.AllReduce(short, a.g, data, data, muster.Sum, muster.OnStream(a.Device, a.stream))
		release()
		return errors.Join(err, failsAs[*muster.TimeoutError](late, "timed out"), fetch(), sumOn(ctx, a, a.g, 1))
	})
}

func TestAsyncDeviceCallWaitsForNoLaterWorkOnItsStream(t *testing.T) {
	onSimulatedDevices(t, sim.Config{Ranks: 2}, 4, func(ctx context.Context, a *accelerator) error {
		h := a.Device.(*device.Host)
		short, cancel := sim.WithTimeout(ctx, time.Second)
		defer cancel()
		a.late = true
		for range 20 {
			data := []int32{1, 2, 3}
			moved, fetch := moveTo(a, data)
			var work muster.Work
			a.note(muster.AllReduce(short, a.g, moved, moved, muster.Sum, a.option(), muster.Async(&work)))
			release, err := h.Hold(a.stream)
			a.note(errors.Join(err, work.Wait()))
			release()
			a.note(errors.Join(fetch(), equal(data, []int32{2, 4, 6})))
		}
		if events := h.Outstanding().Events; events > 10 {
			return fmt.Errorf("%d events are held", events)
		}
		return nil
	})
}

func TestBroadcastPlanHeedsTheOptionsOfARun(t *testing.T) {
	onSimulatedDevices(t, sim.Config{Ranks: 2}, 4, func(ctx context.Context, a *accelerator) error {
		a.late = true
		data := pick(a.g, 0, []int32{1, 2, 3}, make([]int32, 3))
		moved, fetch := moveTo(a, data)
		plan, err := muster.NewBroadcastPlan(a.g, [][]int32{moved}, 0, 0, nil, muster.Workspace(muster.DeviceWorkspace))
		if err != nil {
			return err
		}
		var stats muster.Stats
		a.note(plan.Run(ctx, a.option(), muster.Workspace(muster.HostWorkspace), muster.Report(&stats)))
		a.note(says(plan.Run(ctx, muster.OnStream(nil, 0)), "the device is nil"))
		return errors.Join(fetch(), equal(data, []int32{1, 2, 3}), equal([]string{stats.Workspace}, []string{"host"}))
	})
}

// Freeing a buffer that queued work still uses is an error of the host device, so this also shows that a failed call waits for what it queued.
func TestDeviceCallsAreRightOrAnErrorWhenCancelled(t *testing.T) {
	for _, w := range workspaces {
		failed := 0
		onSimulatedDevices(t, sim.Config{Ranks: 3}, 10, func(ctx context.Context, a *accelerator) error {
			for round := range 12 {
				hurried, cancel := sim.WithTimeout(ctx, time.Duration(round*round)*40*time.Microsecond)
				err := sumOn(pick(a.g, round%3, context.Context(cancelled{hurried}), ctx), a, a.g, round, muster.Workspace(w))
				if cancel(); errors.Is(err, errWrongSum) {
					return err
				} else if err != nil {
					failed++
				}
			}
			return sumOn(ctx, a, a.g, 99, muster.Workspace(w))
		})
		if failed == 0 {
			t.Errorf("no call in the %v workspace was cancelled in time", w)
		}
	}
}

func TestDeviceCallsSurviveADeathAtAnyFrame(t *testing.T) {
	for _, w := range workspaces {
		for frames := 10; frames < 150; frames += 7 {
			crash := sim.Fault{Kind: sim.Crash, Processes: []int{frames % 3}, Frames: frames}
			onSimulatedDevices(t, sim.Config{Ranks: 3, Faults: []sim.Fault{crash}}, 2, func(ctx context.Context, a *accelerator) error {
				return sumUntilADeath(ctx, a, w)
			})
		}
	}
}

func TestDeviceOfACrashedProcessLetsGoOfItsPeersSlots(t *testing.T) {
	crash := sim.Fault{Kind: sim.Crash, Processes: []int{1}, Frames: 100}
	onSimulatedDevices(t, sim.Config{Ranks: 3, Faults: []sim.Fault{crash}}, 1, func(ctx context.Context, a *accelerator) error {
		h := a.Device.(*device.Host)
		if err := errors.Join(sumUntilADeath(ctx, a, muster.DeviceWorkspace), a.g.Close()); err != nil || h.Outstanding().Allocations > 0 {
			return errors.Join(err, fmt.Errorf("%+v is left", h.Outstanding()))
		}
		return nil
	})
}

func sumUntilADeath(ctx context.Context, a *accelerator, w actors.Workspace) (err error) {
	for round := 0; err == nil; round++ {
		err = sumOn(ctx, a, a.g, round, muster.Workspace(w))
	}
	if _, lost := errors.AsType[*muster.PeerLostError](err); !lost {
		return err
	}
	survivors, err := a.g.Next(ctx)
	return errors.Join(err, sumOn(ctx, a, survivors, 1000, muster.Workspace(w)))
}

func TestDevicesOfDifferentIslandsFormAHierarchy(t *testing.T) {
	var joined atomic.Int32
	devices := series(4, func(i int) device.Device { return hostDevice(t, device.HostConfig{Island: fmt.Sprint("island ", i%2)}) })
	configure := func(config *muster.Config) { config.Devices = []device.Device{devices[joined.Add(1)-1]} }
	liveEach(t, 4, muster.Config{}, configure, func(ctx context.Context, g *muster.Group) error {
		return withAccelerator(g, 0, func(a *accelerator) error {
			staged := sumOn(ctx, a, g, 1, muster.Algorithm("hierarchical"), muster.Workspace(muster.HostWorkspace))
			return errors.Join(says(staged, "needs two groups or more"), sumOn(ctx, a, g, 2, muster.Algorithm("hierarchical")))
		})
	})
}

func TestDeviceRankThatFinishesFirstFailsNoSlowerOne(t *testing.T) {
	onSimulatedDevices(t, sim.Config{Ranks: 3}, 4, func(ctx context.Context, a *accelerator) error {
		data := []int32{1, 2}
		moved, fetch := moveTo(a, data)
		sim.Sleep(ctx, pick(a.g, 2, 5*time.Minute, 0))
		err := errors.Join(muster.Reduce(ctx, a.g, moved, moved, muster.Sum, 0, a.option(), muster.Algorithm("direct")), fetch())
		return errors.Join(err, equal(data, pick(a.g, 0, []int32{3, 6}, []int32{1, 2})))
	})
}
