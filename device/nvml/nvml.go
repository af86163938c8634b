// Package nvml lists a host's NVIDIA GPUs, their health and the links between them.
//
// It reads them only if built with the tag nvml, on Linux and with cgo. A program built so starts with
// no driver, but must be linked with lazy binding: not with -z now, and not as a library for Python.
package nvml

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/device"
)

var (
	// ErrNoDriver matches the error of [Read] on a host with no NVIDIA driver.
	ErrNoDriver = errors.New("no NVIDIA driver")
	// ErrNotBuilt is the error of [Read] in a program that was built without NVML.
	ErrNotBuilt = errors.New("not in this build; on Linux, build with cgo and -tags nvml")
)

// Inventory is a host's GPUs, whatever CUDA_VISIBLE_DEVICES says.
type Inventory struct {
	Driver string `json:"driver"`
	GPUs   []GPU  `json:"gpus"`
}

// GPU is what NVML knows of one. What it does not know is zero.
type GPU struct {
	// Index is NVML's, and may differ from CUDA's ordinal.
	Index      int    `json:"index"`
	UUID       string `json:"uuid"`
	Name       string `json:"name"`
	Memory     int    `json:"memory"`
	MemoryUsed int    `json:"memory_used"`
	BusID      string `json:"bus_id"`
	// PCIeGeneration and PCIeLanes are the link's present state, which an idle GPU lowers.
	PCIeGeneration int  `json:"pcie_generation"`
	PCIeLanes      int  `json:"pcie_lanes"`
	NUMANode       *int `json:"numa_node"`
	Celsius        int  `json:"celsius"`
	// Problems is empty if no check found fault. Unchecked names the checks that the GPU or its driver cannot make.
	Problems  []string `json:"problems"`
	Unchecked []string `json:"unchecked"`
	Island    string   `json:"island"`
	// Paths has the way to each GPU of the inventory.
	Paths []Path `json:"paths"`

	// switchLinks counts active NVLinks to NVSwitches, and linkedTo has the bus ID at the end of each other one.
	switchLinks int      //nolint:unused // Only under the tag nvml.
	linkedTo    []string //nolint:unused // The same.
}

// Path is what joins two GPUs.
type Path struct {
	NVLinks int      `json:"nvlinks"`
	PCIe    Distance `json:"pcie"`
}

// String returns the path as nvidia-smi's matrix has it.
func (p Path) String() string {
	if p.NVLinks > 0 {
		return "NV" + strconv.Itoa(p.NVLinks)
	}
	return p.PCIe.String()
}

// Distance is the farthest thing that PCIe traffic between two GPUs crosses.
type Distance uint8

// The distances, nearest first after the unknown one.
const (
	Unknown Distance = iota
	Self
	OneSwitch
	Switches
	HostBridge
	SameNode
	AcrossNodes
)

// String returns nvidia-smi's name for it.
func (d Distance) String() string {
	return [...]string{"?", "X", "PIX", "PXB", "PHB", "NODE", "SYS"}[d]
}

// MarshalText gives JSON the name.
func (d Distance) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// Find returns the GPU of a CUDA device, or nil. Only the UUID can tell, since the two number GPUs differently.
func (inv Inventory) Find(info device.Info) *GPU {
	bare := strings.NewReplacer("gpu-", "", "-", "")
	id := bare.Replace(strings.ToLower(info.ID))
	at := slices.IndexFunc(inv.GPUs, func(g GPU) bool { return g.UUID != "" && bare.Replace(strings.ToLower(g.UUID)) == id })
	if at < 0 {
		return nil
	}
	return &inv.GPUs[at]
}

// Place returns d with its Island filled in, or as it is if the inventory lacks it.
func (inv Inventory) Place(d device.Device) device.Device {
	if gpu := inv.Find(d.Info()); gpu != nil {
		return placed{d, gpu.Island}
	}
	return d
}

type placed struct {
	device.Device
	island string
}

func (p placed) Info() device.Info {
	info := p.Device.Info()
	info.Island = p.island
	return info
}
