//go:build nvml && cgo && linux

package nvml

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/dgxa100"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/server"

	"github.com/muster/muster/device"
)

// toSwitch is the far end of a link to an NVSwitch.
const toSwitch = -1

// dgx returns a healthy DGX A100 with the given NVLinks. Each two GPUs share a PCIe switch, and each four a NUMA node.
func dgx(links func(gpu int) []int) *server.Server {
	s := dgxa100.New()
	pci := func(gpu int) (nvml.PciInfo, nvml.Return) { return nvml.PciInfo{Bus: uint32(0x10 + gpu)}, nvml.SUCCESS }
	for i := range s.Devices {
		d, ends := gpuOf(s, i), links(i)
		d.GetPciInfoFunc = func() (nvml.PciInfo, nvml.Return) { return pci(i) }
		d.GetCurrPcieLinkGenerationFunc = func() (int, nvml.Return) { return 4, nvml.SUCCESS }
		d.GetCurrPcieLinkWidthFunc = func() (int, nvml.Return) { return 16, nvml.SUCCESS }
		d.GetTemperatureFunc = func(nvml.TemperatureSensors) (uint32, nvml.Return) { return 41, nvml.SUCCESS }
		d.GetMemoryAffinityFunc = func(int, nvml.AffinityScope) ([]uint, nvml.Return) { return []uint{1 << (i / 4), 0}, nvml.SUCCESS }
		d.GetTotalEccErrorsFunc = func(nvml.MemoryErrorType, nvml.EccCounterType) (uint64, nvml.Return) { return 0, nvml.SUCCESS }
		d.GetRemappedRowsFunc = func() (int, int, bool, bool, nvml.Return) { return 1, 0, false, false, nvml.SUCCESS }
		d.GetRetiredPagesPendingStatusFunc = func() (nvml.EnableState, nvml.Return) { return 0, nvml.ERROR_NOT_SUPPORTED }
		d.GetCurrentClocksThrottleReasonsFunc = func() (uint64, nvml.Return) { return nvml.ClocksThrottleReasonGpuIdle, nvml.SUCCESS }
		d.GetNvLinkStateFunc = func(link int) (nvml.EnableState, nvml.Return) {
			if link >= len(ends) {
				return nvml.FEATURE_ENABLED, nvml.ERROR_INVALID_ARGUMENT
			}
			return nvml.FEATURE_ENABLED, nvml.SUCCESS
		}
		d.GetNvLinkRemotePciInfoFunc = func(link int) (nvml.PciInfo, nvml.Return) { return pci(ends[link]) }
		d.GetNvLinkRemoteDeviceTypeFunc = func(link int) (nvml.IntNvLinkDeviceType, nvml.Return) {
			if ends[link] == toSwitch {
				return nvml.NVLINK_DEVICE_TYPE_SWITCH, nvml.SUCCESS
			}
			return nvml.NVLINK_DEVICE_TYPE_GPU, nvml.SUCCESS
		}
		d.GetTopologyCommonAncestorFunc = func(other nvml.Device) (nvml.GpuTopologyLevel, nvml.Return) {
			switch j := other.(*server.Device).Index; {
			case i/2 == j/2:
				return nvml.TOPOLOGY_MULTIPLE, nvml.SUCCESS
			case i/4 == j/4:
				return nvml.TOPOLOGY_NODE, nvml.SUCCESS
			}
			return nvml.TOPOLOGY_SYSTEM, nvml.SUCCESS
		}
	}
	return s
}

func gpuOf(s *server.Server, i int) *server.Device { return s.Devices[i].(*server.Device) }

func switched(int) []int { return slices.Repeat([]int{toSwitch}, 12) }
func unlinked(int) []int { return nil }

// rings joins each four GPUs in a ring.
func rings(gpu int) []int {
	return []int{gpu&4 + (gpu+1)%4, gpu&4 + (gpu+1)%4, gpu&4 + (gpu+3)%4, gpu&4 + (gpu+3)%4}
}

func mustRead(t *testing.T, s *server.Server) Inventory {
	t.Helper()
	inv, err := read(s)
	if err != nil {
		t.Fatal(err)
	}
	if calls := len(s.ShutdownCalls()); calls != 1 {
		t.Errorf("NVML was shut down %d times", calls)
	}
	return inv
}

func TestInventoryDescribesEachGPU(t *testing.T) {
	s := dgx(switched)
	inv := mustRead(t, s)
	g := inv.GPUs[5]
	got := fmt.Sprintln(inv.Driver, len(inv.GPUs), g.Index, g.Memory>>30, g.BusID, g.PCIeGeneration, g.PCIeLanes, *g.NUMANode, g.Celsius, g.Problems, g.Unchecked)
	if want := "550.54.15 8 5 40 0000:15:00.0 4 16 1 41 [] [retired pages]\n"; got != want || g.UUID != gpuOf(s, 5).UUID || !strings.Contains(g.Name, "A100") {
		t.Errorf("got %+v, which is\n%swant\n%s", g, got, want)
	}
}

func TestTopology(t *testing.T) {
	for _, c := range []struct {
		name    string
		links   func(int) []int
		visible []int
		// paths are those of the first GPU. Bus IDs are cut to the bus.
		paths, islands string
	}{
		{"NVSwitch", switched, []int{0, 1, 2, 7}, "[X NV12 NV12 NV12]", "nvswitch nvswitch nvswitch nvswitch"},
		{"NVLink rings", rings, []int{0, 1, 2, 3, 4, 5}, "[X NV2 NODE NV2 SYS SYS]", "nvlink-10 nvlink-10 nvlink-10 nvlink-10 nvlink-14 nvlink-14"},
		{"one GPU of a ring in a container", rings, []int{1}, "[X]", "nvlink-10"},
		{"PCIe switches", unlinked, []int{0, 1, 2, 3, 4}, "[X PXB NODE NODE SYS]", "pcie-10 pcie-10 pcie-12 pcie-12 numa-1"},
		{"NUMA nodes", unlinked, []int{0, 2, 4, 6}, "[X NODE SYS SYS]", "numa-0 numa-0 numa-1 numa-1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := dgx(c.links)
			s.Devices = slices.DeleteFunc(s.Devices, func(d nvml.Device) bool { return !slices.Contains(c.visible, d.(*server.Device).Index) })
			inv := mustRead(t, s)
			var islands []string
			for _, g := range inv.GPUs {
				islands = append(islands, strings.NewReplacer("0000:", "", ":00.0", "").Replace(g.Island))
			}
			if paths := fmt.Sprint(inv.GPUs[0].Paths); paths != c.paths || strings.Join(islands, " ") != c.islands {
				t.Errorf("got %s and %v, want %s and %s", paths, islands, c.paths, c.islands)
			}
		})
	}
}

func TestHealth(t *testing.T) {
	s := dgx(switched)
	gpuOf(s, 0).GetTotalEccErrorsFunc = func(nvml.MemoryErrorType, nvml.EccCounterType) (uint64, nvml.Return) { return 3, nvml.SUCCESS }
	gpuOf(s, 1).GetRemappedRowsFunc = func() (int, int, bool, bool, nvml.Return) { return 0, 1, true, false, nvml.SUCCESS }
	gpuOf(s, 2).GetRemappedRowsFunc = func() (int, int, bool, bool, nvml.Return) { return 0, 9, false, true, nvml.SUCCESS }
	gpuOf(s, 3).GetRetiredPagesPendingStatusFunc = func() (nvml.EnableState, nvml.Return) { return nvml.FEATURE_ENABLED, nvml.SUCCESS }
	gpuOf(s, 4).GetCurrentClocksThrottleReasonsFunc = func() (uint64, nvml.Return) { return nvml.ClocksThrottleReasonHwThermalSlowdown, nvml.SUCCESS }
	gpuOf(s, 5).GetCurrentClocksThrottleReasonsFunc = func() (uint64, nvml.Return) { return nvml.ClocksThrottleReasonHwSlowdown, nvml.SUCCESS }
	gpuOf(s, 6).GetRemappedRowsFunc = func() (int, int, bool, bool, nvml.Return) { return 0, 0, false, false, nvml.ERROR_RESET_REQUIRED }
	gpuOf(s, 7).GetUUIDFunc = func() (string, nvml.Return) { return "", nvml.ERROR_GPU_IS_LOST }
	inv := mustRead(t, s)
	for i, want := range []string{"loaded: 3", "row of memory is in use", "not be remapped", "bad page", "heat", "protection", "does not answer", "does not answer"} {
		if got := inv.GPUs[i].Problems; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("GPU %d has the problems %q, want one with %q", i, got, want)
		}
	}
	if path := inv.GPUs[0].Paths[7]; path != (Path{}) {
		t.Errorf("the path to a lost GPU is %v", path)
	}
}

// The plain mock panics in every function that a real driver may lack.
func TestAnOldDriverIsNotCalledForWhatItLacks(t *testing.T) {
	s := dgxa100.New()
	s.LookupSymbolFunc = func(string) error { return errors.New("undefined symbol") }
	if g := mustRead(t, s).GPUs[0]; g.Memory == 0 || g.Island != "" || len(g.Unchecked) != len(healthChecks) {
		t.Errorf("got %+v", g)
	}
}

func TestNoDriver(t *testing.T) {
	if _, err := read(nvml.New(nvml.WithLibraryPath(filepath.Join(t.TempDir(), "absent.so")))); !errors.Is(err, ErrNoDriver) {
		t.Errorf("with no library: %v", err)
	}
	for status, absent := range map[nvml.Return]bool{nvml.ERROR_DRIVER_NOT_LOADED: true, nvml.ERROR_NO_PERMISSION: false} {
		s := dgx(switched)
		s.InitFunc = func() nvml.Return { return status }
		if _, err := read(s); err == nil || errors.Is(err, ErrNoDriver) != absent || len(s.DeviceGetCountCalls()) > 0 {
			t.Errorf("after %v: %v", status, err)
		}
	}
}

func TestPlaceMatchesByUUID(t *testing.T) {
	s := dgx(rings)
	inv := mustRead(t, s)
	uuid := gpuOf(s, 6).UUID
	for id, want := range map[string]string{uuid: "nvlink-0000:14:00.0", strings.ToUpper(uuid[4:]): "nvlink-0000:14:00.0", "GPU-6": ""} {
		if info := inv.Place(device.NewHost(device.HostConfig{Name: id})).Info(); info.Island != want || info.ID != id {
			t.Errorf("%s is placed as %+v, want the island %q", id, info, want)
		}
	}
}
