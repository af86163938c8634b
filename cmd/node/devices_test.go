package main

import (
	"errors"
	"testing"

	"github.com/muster/muster/device"
	"github.com/muster/muster/device/nvml"
)

func TestDevicesJoinsBothLibrariesByUUID(t *testing.T) {
	link := nvml.Path{NVLinks: 12, PCIe: nvml.Switches}
	inventory := nvml.Inventory{Driver: "550.54.15", GPUs: []nvml.GPU{
		{Index: 0, Problems: []string{"does not answer"}, Paths: []nvml.Path{{PCIe: nvml.Self}, {}, {}}},
		{Index: 1, UUID: "GPU-a", Name: "A100", Unchecked: []string{"throttling"}, Paths: []nvml.Path{{}, {PCIe: nvml.Self}, link}},
		{
			Index: 2, UUID: "GPU-b", Name: "A100", Memory: 40 << 30, MemoryUsed: 1 << 30, BusID: "0000:0f:00.0", PCIeGeneration: 4, PCIeLanes: 16,
			NUMANode: new(0), Celsius: 41, Island: "nvswitch", Paths: []nvml.Path{{}, link, {PCIe: nvml.Self}},
		},
	}}
	open := func(ordinal int) (device.Device, error) {
		if ordinal == 1 {
			return nil, errors.New("cuda: busy")
		}
		return device.NewHost(device.HostConfig{Name: "GPU-b", Memory: 40 << 30}), nil
	}
	got := surveyDevices(func() (int, error) { return 2, nil }, open, func() (nvml.Inventory, error) { return inventory, nil }).text()
	const want = `CUDA  NAME   MEMORY  IPC  PEERS  NVML  UUID
0     GPU-b  40 GiB  yes  -      GPU2  GPU-b
CUDA cannot use GPU 1: busy

NVML, driver 550.54.15
GPU   NAME  MEMORY USED        BUS           PCIE      NUMA  TEMP  ISLAND    HEALTH
GPU0  ?     ?                  ?             ?         ?     ?     ?         does not answer
GPU1  A100  ?                  ?             ?         ?     ?     ?         no fault found; not checked: throttling
GPU2  A100  1.0 GiB of 40 GiB  0000:0f:00.0  gen4 x16  0     41 C  nvswitch  ok

      GPU0  GPU1  GPU2
GPU0  X     ?     ?
GPU1  ?     X     NV12
GPU2  ?     NV12  X

NV#: so many NVLinks. PIX: one PCIe switch. PXB: several. PHB: a host bridge. NODE: one NUMA node. SYS: across NUMA nodes.
`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
