package cuda

import (
	"bytes"
	"encoding/hex"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/ebitengine/purego"

	"github.com/muster/muster/device"
	"github.com/muster/muster/internal/devicetest"
	"github.com/muster/muster/internal/kernels"
)

var standIn = os.Getenv("MUSTER_TEST_STAND_IN") != ""

// needGPUs skips a test that has too few. With the stand-in it never skips, and fails a test that leaks.
func needGPUs(t *testing.T, want int) {
	count, err := Count()
	if count < want && !standIn {
		t.Skipf("needs %d GPUs, and has %d (%v); device/cuda/check runs it against a stand-in", want, count, err)
	}
	must(t, err)
	if standIn && held(t) == 0 {
		t.Cleanup(func() {
			if leaked := held(t); leaked != 0 {
				t.Errorf("%d of the driver's objects leaked", leaked)
			}
		})
	}
}

func held(t *testing.T) int {
	driver, err := purego.Dlopen(library, purego.RTLD_NOW)
	must(t, err)
	var standInHeld func() int
	purego.RegisterLibFunc(&standInHeld, driver, "standInHeld")
	return standInHeld()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustOpen(t *testing.T, ordinal int) device.Device {
	needGPUs(t, ordinal+1)
	d, err := Open(ordinal)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

func holding(t *testing.T, d device.Device, contents ...byte) device.Ptr {
	p, err := d.Alloc(len(contents))
	must(t, err)
	t.Cleanup(func() { must(t, d.Free(p)) })
	must(t, d.Upload(0, p, contents))
	return p
}

func expect(t *testing.T, d device.Device, p device.Ptr, want ...byte) {
	t.Helper()
	got := make([]byte, len(want))
	must(t, d.Download(0, got, p))
	if !bytes.Equal(got, want) {
		t.Errorf("the memory starts with %v, want %v", got[:min(len(got), 16)], want[:min(len(got), 16)])
	}
}

func sumInto(dst, other device.Ptr, count int) device.Fold {
	return device.Fold{Type: kernels.Uint8, Op: kernels.Sum, Count: count, Dst: dst, Operands: []device.Operand{{Data: dst}, {Data: other}}}
}

func inChild() bool { return os.Getenv("MUSTER_TEST_CHILD") != "" }

// runChild runs the same test in a process of its own.
func runChild(t *testing.T, variables ...string) {
	child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = slices.Concat(os.Environ(), variables, []string{"MUSTER_TEST_CHILD=1"})
	if output, err := child.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("--- PASS")) {
		t.Fatalf("the child: %v\n%s", err, output)
	}
}

func TestConformance(t *testing.T) {
	needGPUs(t, 1)
	devicetest.Run(t, func() (device.Device, error) { return Open(0) })
}

func TestNoDriver(t *testing.T) {
	if _, err := purego.Dlopen(library, purego.RTLD_NOW); err == nil {
		t.Skip("there is a driver")
	}
	if d, err := Open(0); d != nil || !errors.Is(err, ErrNoDriver) {
		t.Errorf("Open(0) = %v, %v", d, err)
	}
}

func TestNoSuchGPU(t *testing.T) {
	if !inChild() {
		needGPUs(t, 1)
		runChild(t, "CUDA_VISIBLE_DEVICES=")
	}
	count, err := Count()
	if err != nil || inChild() != (count == 0) {
		t.Fatalf("Count() = %d, %v", count, err)
	}
	for _, ordinal := range []int{-1, count, 1 << 32} {
		if _, err := Open(ordinal); err == nil || !strings.Contains(err.Error(), "there is no GPU") {
			t.Errorf("Open(%d): %v", ordinal, err)
		}
	}
}

func TestDriverRunsOutOfMemory(t *testing.T) {
	d := mustOpen(t, 0)
	p := holding(t, d, 7)
	if _, err := d.Alloc(d.Info().Memory); !errors.Is(err, device.ErrOutOfMemory) || !is(err, outOfMemory) {
		t.Errorf("allocating all of a device in use: %v", err)
	}
	expect(t, d, p, 7)
}

func TestOwnsIgnoresRounding(t *testing.T) {
	d := mustOpen(t, 0)
	p := holding(t, d, 1, 2, 3)
	if _, err := mustOpen(t, 0).Owns(p+1, 3); err == nil {
		t.Error("3 bytes fit in the last 2")
	}
}

func TestMisalignedFoldIsRefused(t *testing.T) {
	d := mustOpen(t, 0)
	p := holding(t, d, make([]byte, 64)...)
	f := sumInto(p, p+18, 1)
	f.Type = kernels.Float32
	if err := d.Fold(0, f); err == nil {
		t.Error("a float32 was folded at an odd place")
	}
	must(t, d.Synchronize(0))
}

func TestFoldWithOneAddressOffVector(t *testing.T) {
	d := mustOpen(t, 0)
	const count = 4 * vectorSize
	for _, offset := range [][2]device.Ptr{{0, 1}, {1, 0}} {
		dst := holding(t, d, make([]byte, count+1)...) + offset[0]
		src := holding(t, d, bytes.Repeat([]byte{7}, count+1)...) + offset[1]
		f := sumInto(dst, src, count)
		f.Operands = f.Operands[1:]
		must(t, d.Fold(0, f))
		expect(t, d, dst, bytes.Repeat([]byte{7}, count)...)
	}
}

func TestFoldOfMoreVectorsThanThreads(t *testing.T) {
	d := mustOpen(t, 0)
	const count = maxBlocks*threadsPerBlock*vectorSize + 1000
	p := holding(t, d, bytes.Repeat([]byte{1, 2, 3}, count/3+1)...)
	must(t, d.Fold(0, sumInto(p, p, count)))
	expect(t, d, p, bytes.Repeat([]byte{2, 4, 6}, count/3+1)[:count]...)
}

func TestUseAfterClose(t *testing.T) {
	other, d := mustOpen(t, 0), mustOpen(t, 0)
	must(t, d.Close())
	must(t, d.Close())
	if _, err := d.NewStream(); !errors.Is(err, errClosed) {
		t.Errorf("NewStream: %v", err)
	}
	expect(t, other, holding(t, other, 7), 7)
}

func TestStickyError(t *testing.T) {
	if !inChild() {
		needGPUs(t, 1)
		runChild(t)
		return
	}
	d, err := Open(0)
	must(t, err)
	e, err := d.NewEvent()
	must(t, err)
	const nowhere = 256
	must(t, d.Fold(0, sumInto(nowhere, nowhere, 1)))
	err = d.Record(e, 0)
	for passed := false; err == nil && !passed; {
		passed, err = d.Passed(e)
	}
	_, later := d.Alloc(1)
	if !errors.Is(err, device.ErrFailed) || !errors.Is(later, device.ErrFailed) {
		t.Errorf("after a wild kernel: %v, and then: %v", err, later)
	}
	must(t, d.Close())
}

func TestSharingBetweenProcesses(t *testing.T) {
	d := mustOpen(t, 0)
	if d.Info().Domain == "" && !standIn {
		t.Skip("this GPU has no IPC")
	}
	if !inChild() {
		p := holding(t, d, 1, 2, 3)
		h, err := d.Share(p)
		must(t, err)
		runChild(t, "MUSTER_TEST_HANDLE="+hex.EncodeToString(h), "MUSTER_TEST_DOMAIN="+d.Info().Domain)
		expect(t, d, p, 11, 22, 33)
		return
	}
	if want := os.Getenv("MUSTER_TEST_DOMAIN"); want == "" || d.Info().Domain != want {
		t.Errorf("the domain is %q here, and %q in the parent", d.Info().Domain, want)
	}
	h, err := hex.DecodeString(os.Getenv("MUSTER_TEST_HANDLE"))
	must(t, err)
	first, err := d.Open(h)
	must(t, err)
	p, err := d.Open(h)
	must(t, err)
	must(t, d.Shut(first))
	must(t, d.Fold(0, sumInto(p, holding(t, d, 10, 20, 30), 3)))
	must(t, d.Synchronize(0))
	must(t, d.Shut(p))
}

func TestSharingBetweenGPUs(t *testing.T) {
	d, owner := mustOpen(t, 1), mustOpen(t, 0)
	if !slices.Contains(d.Info().Peers, owner.Info().ID) && !standIn {
		t.Skip("the first two GPUs are not peers")
	}
	if want := []string{"GPU-00010203-0405-0607-0809-0a0b0c0d0e0f"}; standIn && !slices.Equal(d.Info().Peers, want) {
		t.Errorf("the peers are %q, want %q", d.Info().Peers, want)
	}
	theirs, ours := holding(t, owner, 1, 2), holding(t, d, 0, 0)
	if owns, err := d.Owns(theirs, 1); owns || err != nil {
		t.Errorf("Owns of another GPU's memory = %v, %v", owns, err)
	}
	h, err := owner.Share(theirs)
	must(t, err)
	for range 2 {
		p, err := d.Open(h)
		must(t, err)
		must(t, d.Fold(0, sumInto(ours, p, 2)))
		must(t, d.Synchronize(0))
		must(t, d.Shut(p))
	}
	expect(t, d, ours, 2, 4)
}

func TestHandleOfFreedMemory(t *testing.T) {
	d := mustOpen(t, 0)
	if d.Info().Domain == "" && !standIn {
		t.Skip("this GPU has no IPC")
	}
	p, err := d.Alloc(1)
	must(t, err)
	h, err := d.Share(p)
	must(t, err)
	must(t, d.Free(p))
	holding(t, d, 1) // It is likely to have the same address.
	if _, err := d.Open(h); err == nil {
		t.Error("the handle opened")
	}
}

func TestNoDomainWithoutIPC(t *testing.T) {
	if !standIn {
		t.Skip("needs the stand-in: run device/cuda/check")
	}
	if !inChild() {
		runChild(t, "MUSTER_TEST_STAND_IN_NO_IPC=1")
	} else if domain := mustOpen(t, 0).Info().Domain; domain != "" {
		t.Errorf("the domain is %q", domain)
	}
}
