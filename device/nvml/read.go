//go:build nvml && cgo && linux

package nvml

import (
	"fmt"
	"math/bits"
	"sync"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// loading guards the variables that go-nvml sets whenever it loads or unloads the library.
var loading sync.Mutex

// Read asks the driver. A GPU that does not answer is listed, with that as its problem.
func Read() (Inventory, error) {
	loading.Lock()
	defer loading.Unlock()
	return read(nvml.New())
}

// A library is NVML, once initialised.
type library struct{ nvml.Interface }

// has must be asked before calling all but NVML's oldest functions, since a call to one that the driver lacks ends the process.
func (l library) has(symbol string) bool { return l.Extensions().LookupSymbol(symbol) == nil }

func read(from nvml.Interface) (Inventory, error) {
	switch status := from.Init(); status {
	case nvml.SUCCESS:
	case nvml.ERROR_LIBRARY_NOT_FOUND:
		return Inventory{}, fmt.Errorf("%w: cannot load libnvidia-ml.so.1", ErrNoDriver)
	case nvml.ERROR_DRIVER_NOT_LOADED:
		return Inventory{}, fmt.Errorf("%w: its kernel module is not loaded", ErrNoDriver)
	default:
		return Inventory{}, fmt.Errorf("cannot start NVML: %w", status)
	}
	defer from.Shutdown() //nolint:errcheck // What was read stands.
	l := library{from}
	count, status := l.DeviceGetCount()
	if status != nvml.SUCCESS {
		return Inventory{}, fmt.Errorf("NVML cannot count GPUs: %w", status)
	}
	inv := Inventory{GPUs: make([]GPU, count)}
	inv.Driver, _ = l.SystemGetDriverVersion()
	handles := make([]nvml.Device, count)
	for i := range inv.GPUs {
		gpu := &inv.GPUs[i]
		*gpu = GPU{Index: i, Problems: []string{}, Unchecked: []string{}}
		if handle := l.identify(gpu); handle != nil {
			handles[i] = handle
			l.describe(gpu, handle)
			l.examine(gpu, handle)
			l.traceLinks(gpu, handle)
		}
	}
	l.findPaths(inv.GPUs, handles)
	findIslands(inv.GPUs)
	return inv, nil
}

func (l library) identify(gpu *GPU) nvml.Device {
	handle, status := l.DeviceGetHandleByIndex(gpu.Index)
	if status == nvml.SUCCESS {
		gpu.UUID, status = handle.GetUUID()
	}
	if status != nvml.SUCCESS {
		gpu.Problems = append(gpu.Problems, "does not answer: "+status.Error())
		return nil
	}
	return handle
}

func (l library) describe(gpu *GPU, handle nvml.Device) {
	gpu.Name = orZero(handle.GetName())
	memory := orZero(handle.GetMemoryInfo())
	gpu.Memory, gpu.MemoryUsed = int(memory.Total), int(memory.Used)
	if pci, status := handle.GetPciInfo(); status == nvml.SUCCESS {
		gpu.BusID = busID(pci)
	}
	if l.has("nvmlDeviceGetCurrPcieLinkGeneration") && l.has("nvmlDeviceGetCurrPcieLinkWidth") {
		gpu.PCIeGeneration, gpu.PCIeLanes = orZero(handle.GetCurrPcieLinkGeneration()), orZero(handle.GetCurrPcieLinkWidth())
	}
	if l.has("nvmlDeviceGetTemperature") {
		gpu.Celsius = int(orZero(handle.GetTemperature(nvml.TEMPERATURE_GPU)))
	}
	if l.has("nvmlDeviceGetMemoryAffinity") {
		const maxNodes = 1024
		gpu.NUMANode = onlyBit(orZero(handle.GetMemoryAffinity(maxNodes, nvml.AFFINITY_SCOPE_NODE)))
	}
}

func orZero[T any](value T, status nvml.Return) (result T) {
	if status == nvml.SUCCESS {
		result = value
	}
	return result
}

func busID(pci nvml.PciInfo) string {
	return fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
}

// onlyBit returns which bit of a mask is set, or nil unless exactly one is.
func onlyBit(mask []uint) (index *int) {
	for i, word := range mask {
		if word == 0 {
			continue
		}
		if index != nil || bits.OnesCount(word) > 1 {
			return nil
		}
		index = new(i*bits.UintSize + bits.TrailingZeros(word))
	}
	return index
}
