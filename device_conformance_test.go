package muster_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/muster/muster"
	"github.com/muster/muster/actors"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/device"
	"github.com/muster/muster/device/cuda"
	"github.com/muster/muster/internal/launch"
	"github.com/muster/muster/sim"
)

// accelerator is a rank's device, with a stream of the caller's. It keeps the first error, to spare the tests their checks.
type accelerator struct {
	device.Device
	g      *muster.Group
	stream device.Stream
	// late has moveTo write its data on the stream, behind a slow kernel.
	late bool
	err  error
}

func (a *accelerator) note(err error) {
	if a.err == nil {
		a.err = err
	}
}

func withAccelerator(g *muster.Group, index int, f func(*accelerator) error) error {
	a := &accelerator{Device: g.Devices()[index%len(g.Devices())], g: g}
	if a.stream, a.err = a.NewStream(); a.err != nil {
		return a.err
	}
	return errors.Join(f(a), a.err, a.FreeStream(a.stream))
}

func raw[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(*new(T))))
}

// unlessShort picks the small sizes for a stand-in driver, which runs on the CPU.
func unlessShort(usual, short int) int {
	if testing.Short() {
		return short
	}
	return usual
}

// slowKernel returns memory to free once it has run.
func (a *accelerator) slowKernel() (scratch []byte) {
	if h, ok := a.Device.(*device.Host); ok {
		a.note(h.Delay(a.stream, 3))
		return nil
	}
	scratch, err := muster.AllocOn[byte](a.g, a.Device, unlessShort(64<<20, 1<<10))
	for i := 0; i < unlessShort(200, 10) && err == nil; i++ {
		err = a.Clear(a.stream, device.PtrOf(scratch), len(scratch))
	}
	a.note(err)
	return scratch
}

// moveTo copies data to the device. fetch copies it back, with no wait on the caller's stream, and frees the copy.
func moveTo[T muster.Element](a *accelerator, data []T) (moved []T, fetch func() error) {
	both, err := muster.AllocOn[T](a.g, a.Device, 2*len(data))
	if a.note(err); len(both) == 0 {
		return make([]T, len(data)), func() error { return a.err }
	}
	moved, waiting, size := both[:len(data)], device.PtrOf(both[len(data):]), len(raw(data))
	a.note(errors.Join(a.Upload(a.stream, waiting, raw(data)), a.Clear(a.stream, device.PtrOf(moved), size), a.Synchronize(a.stream)))
	var scratch []byte
	if a.late {
		scratch = a.slowKernel()
	}
	if a.note(a.Copy(a.stream, device.PtrOf(moved), waiting, size)); !a.late {
		a.note(a.Synchronize(a.stream))
	}
	return moved, func() error {
		fresh, err := a.NewStream()
		return errors.Join(err, a.Download(fresh, raw(data), device.PtrOf(moved)), a.FreeStream(fresh),
			a.Synchronize(a.stream), muster.FreeOn(a.Device, both), muster.FreeOn(a.Device, scratch))
	}
}

func (a *accelerator) option() muster.Option {
	if a.late {
		return muster.OnStream(a.Device, a.stream)
	}
	return muster.On(a.Device)
}

// conforms is the suite for one workspace.
func conforms(w actors.Workspace, large int) program {
	return func(ctx context.Context, g *muster.Group) error {
		return withAccelerator(g, 0, func(a *accelerator) error {
			for _, part := range []func(context.Context, *accelerator, actors.Workspace, int) error{everyAlgorithm, everyPlan, sameBitsAsTheHost} {
				if err := part(ctx, a, w, large); err != nil {
					return fmt.Errorf("in the %v workspace: %w", w, err)
				}
			}
			return nil
		})
	}
}

func everyAlgorithm(ctx context.Context, a *accelerator, w actors.Workspace, large int) error {
	r, g := rand.New(rand.NewPCG(1, 2)), a.g
	return eachAlgorithm(g, func(algorithm *algorithms.Algorithm) error {
		for i, count := range []int{0, g.Size() + 1, large} {
			s := forcedSpec(r, algorithm, g.Size(), count)
			s.on, s.unknown, a.late = a, s.unknown && w == muster.HostWorkspace, i == 1
			var stats muster.Stats
			trial := drawTrial(r, g, s, algorithm.Order >= algorithms.RankOrder && w == muster.HostWorkspace)
			err := trial.call(ctx, a.option(), muster.Workspace(w), muster.Algorithm(algorithm.Name), muster.Report(&stats))
			if err = errors.Join(err, trial.verify(), equal([]string{stats.Workspace}, []string{w.String()})); err != nil {
				return err
			}
		}
		return nil
	})
}

func everyPlan(ctx context.Context, a *accelerator, w actors.Workspace, large int) error {
	for root := range a.g.Size() {
		for pointers := 1; pointers <= 3; pointers++ {
			for source := range pointers {
				count, late := []int{large, 0, 5, large + 1}[(root+pointers+source)%4], (root+source)%2 == 0
				if err := onePlan(ctx, a.g, w, root, pointers, source, count, late); err != nil {
					return fmt.Errorf("root %d, source %d of %d, count %d: %w", root, source, pointers, count, err)
				}
			}
		}
	}
	return nil
}

// onePlan gives each pointer a stream of its own, and deals them over the rank's devices.
func onePlan(ctx context.Context, g *muster.Group, w actors.Workspace, root, pointers, source, count int, late bool) error {
	content := func(rank, index int) []int32 {
		return series(count, func(i int) int32 { return int32(i*100 + rank*10 + index) })
	}
	var buffers [][]int32
	var streams []device.Stream
	var place func(index int) error
	place = func(index int) error {
		if index == pointers {
			plan, err := muster.NewBroadcastPlan(g, buffers, root, source, streams, muster.Workspace(w))
			for run := 0; run < 3 && err == nil; run++ {
				err = plan.Run(ctx)
			}
			return err
		}
		return withAccelerator(g, index, func(a *accelerator) error {
			data := content(g.Rank(), index)
			if a.late = late; late {
				streams = append(streams, a.stream)
			}
			buffer, fetch := moveTo(a, data)
			buffers = append(buffers, buffer)
			return errors.Join(place(index+1), fetch(), equal(data, content(root, source)))
		})
	}
	return place(0)
}

func sameBitsAsTheHost(ctx context.Context, a *accelerator, w actors.Workspace, large int) error {
	a.late = false
	r := rand.New(rand.NewPCG(uint64(a.g.Rank()), 3))
	rough := func(int) float64 { return r.NormFloat64() * math.Pow(4, float64(r.IntN(5))) }
	return errors.Join(
		sameBits(ctx, a, w, series(large, rough)),
		sameBits(ctx, a, w, series(large, func(i int) float32 { return float32(rough(i)) })),
		sameBits(ctx, a, w, series(large, func(i int) muster.Float16 { return muster.NewFloat16(float32(rough(i))) })),
		sameBits(ctx, a, w, series(large, func(i int) muster.BFloat16 { return muster.NewBFloat16(float32(rough(i))) })),
		sameBits(ctx, a, w, series(large, func(int) int64 { return int64(r.Uint64()) })),
	)
}

// sameBits fixes the order of the sum, which otherwise follows from the plan.
func sameBits[T muster.Element](ctx context.Context, a *accelerator, w actors.Workspace, input []T) (err error) {
	for _, op := range []muster.Op{muster.Sum, muster.Prod, muster.Avg, muster.Min} {
		got, want := slices.Clone(input), make([]T, len(input))
		moved, fetch := moveTo(a, got)
		err = errors.Join(err,
			muster.AllReduce(ctx, a.g, moved, moved, op, a.option(), muster.Workspace(w), muster.Reproducible()), fetch(),
			muster.AllReduce(ctx, a.g, want, input, op, muster.Reproducible()), equal(raw(got), raw(want)))
	}
	return err
}

var workspaces = []actors.Workspace{muster.HostWorkspace, muster.DeviceWorkspace}

func TestDeviceConformanceInTheSimulator(t *testing.T) {
	for _, w := range workspaces {
		for seed, ranks := range []int{1, 2, 3, 5} {
			config := sim.Config{Seed: uint64(seed), Ranks: ranks, Devices: 2, Member: muster.Config{ChunkSize: tinyChunk, Hierarchy: interleaved(ranks)}}
			if w == muster.HostWorkspace {
				config.RanksPerHost, config.Member.Rails = 2, 2
			}
			first, err := sim.Run(config, conforms(w, 61))
			if err != nil {
				t.Fatalf("%d ranks: %v", ranks, err)
			}
			if ranks == 2 {
				if again, err := sim.Run(config, conforms(w, 61)); again != first {
					t.Fatalf("one seed ran as %+v and as %+v, %v", first, again, err)
				}
			}
		}
	}
}

func hostDevice(t *testing.T, config device.HostConfig) *device.Host {
	d := device.NewHost(config)
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d
}

func gpu(t *testing.T, ordinal int) device.Device {
	count, err := cuda.Count()
	if err != nil || count == 0 {
		t.Skipf("no GPU: %v", err)
	}
	d, err := cuda.Open(ordinal % count)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d
}

// eachDevice runs a test on the host device, and on a GPU if there is one.
func eachDevice(t *testing.T, ordinal int, test func(*testing.T, device.Device)) {
	t.Run("host", func(t *testing.T) { test(t, hostDevice(t, device.HostConfig{})) })
	t.Run("cuda", func(t *testing.T) { test(t, gpu(t, ordinal)) })
}

func TestDeviceConformanceInOneProcess(t *testing.T) {
	eachDevice(t, 0, func(t *testing.T, d device.Device) {
		for i, w := range workspaces {
			config := muster.Config{Devices: []device.Device{d}, ChunkSize: 4096, Hierarchy: interleaved(3), Transport: []string{"tcp", "shm"}[i]}
			live(t, 3, config, conforms(w, 5001))
		}
	})
}

// The test runs itself again as each rank, with the usual chunks. Host devices share nothing between processes.
func TestDeviceConformanceAcrossProcesses(t *testing.T) {
	config := muster.FromEnv()
	if config.Rank == nil {
		eachDevice(t, 0, func(t *testing.T, d device.Device) {
			for _, ranks := range map[string][]int{"host": {2}, "cuda": {2, 4}}[d.Info().Kind] {
				var out strings.Builder
				job := launch.Job{Ranks: ranks, Command: []string{os.Args[0], "-test.run=" + t.Name(), fmt.Sprint("-test.short=", testing.Short())}, Stdout: &out, Stderr: &out}
				if err := job.Run(t.Context()); err != nil {
					t.Fatalf("%v\n%s", err, &out)
				}
			}
		})
		return
	}
	eachDevice(t, *config.Rank, func(t *testing.T, d device.Device) {
		config.Devices, config.Hierarchy = []device.Device{d}, interleaved(config.Size)
		g, err := muster.Join(t.Context(), config)
		if err != nil {
			t.Fatal(err)
		}
		if d.Info().Kind == "cuda" {
			err = errors.Join(conforms(muster.HostWorkspace, unlessShort(300_001, 1001))(t.Context(), g),
				conforms(muster.DeviceWorkspace, unlessShort(1_200_001, 1001))(t.Context(), g))
		} else {
			forced := muster.Barrier(t.Context(), g, muster.On(d), muster.Workspace(muster.DeviceWorkspace))
			err = errors.Join(says(forced, "cannot share device memory"), conforms(muster.HostWorkspace, 40_001)(t.Context(), g))
		}
		if err = errors.Join(err, g.Close()); err != nil {
			t.Fatal(err)
		}
	})
}
