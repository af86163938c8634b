//go:build nvml && cgo && linux

package nvml

import (
	"fmt"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// traceLinks finds the far end of each active NVLink.
func (l library) traceLinks(gpu *GPU, handle nvml.Device) {
	if !l.has("nvmlDeviceGetNvLinkState") {
		return
	}
	typed, addressed := l.has("nvmlDeviceGetNvLinkRemoteDeviceType"), l.has("nvmlDeviceGetNvLinkRemotePciInfo_v2")
	for link := range nvml.NVLINK_MAX_LINKS {
		if orZero(handle.GetNvLinkState(link)) != nvml.FEATURE_ENABLED {
			continue
		}
		if typed && orZero(handle.GetNvLinkRemoteDeviceType(link)) == nvml.NVLINK_DEVICE_TYPE_SWITCH {
			gpu.switchLinks++
		} else if addressed {
			if pci, status := handle.GetNvLinkRemotePciInfo(link); status == nvml.SUCCESS {
				gpu.linkedTo = append(gpu.linkedTo, busID(pci))
			}
		}
	}
}

var distances = map[nvml.GpuTopologyLevel]Distance{
	nvml.TOPOLOGY_INTERNAL:   OneSwitch,
	nvml.TOPOLOGY_SINGLE:     OneSwitch,
	nvml.TOPOLOGY_MULTIPLE:   Switches,
	nvml.TOPOLOGY_HOSTBRIDGE: HostBridge,
	nvml.TOPOLOGY_NODE:       SameNode,
	nvml.TOPOLOGY_SYSTEM:     AcrossNodes,
}

// findPaths fills in Paths. A GPU that does not answer has a nil handle.
func (l library) findPaths(gpus []GPU, handles []nvml.Device) {
	for i := range gpus {
		gpus[i].Paths = make([]Path, len(gpus))
		gpus[i].Paths[i].PCIe = Self
		for j := range i {
			if handles[i] == nil || handles[j] == nil {
				continue
			}
			path := Path{NVLinks: min(gpus[i].switchLinks, gpus[j].switchLinks)}
			for _, end := range gpus[i].linkedTo {
				if end == gpus[j].BusID {
					path.NVLinks++
				}
			}
			if l.has("nvmlDeviceGetTopologyCommonAncestor") {
				if level, status := handles[i].GetTopologyCommonAncestor(handles[j]); status == nvml.SUCCESS {
					path.PCIe = distances[level]
				}
			}
			gpus[i].Paths[j], gpus[j].Paths[i] = path, path
		}
	}
}

// findIslands names each GPU's island by its fastest kind of link. The names rest on
// no index, so that processes in containers that see different GPUs can still agree.
func findIslands(gpus []GPU) {
	for i := range gpus {
		gpu := &gpus[i]
		var linked []string
		for _, other := range reach(gpus, i, func(p Path) bool { return p.NVLinks > 0 }) {
			linked = append(append(linked, other.BusID), other.linkedTo...)
		}
		var switched []string
		for _, other := range reach(gpus, i, func(p Path) bool { return p.PCIe == OneSwitch || p.PCIe == Switches }) {
			switched = append(switched, other.BusID)
		}
		switch {
		case gpu.switchLinks > 0:
			gpu.Island = "nvswitch"
		case len(linked) > 1:
			gpu.Island = "nvlink-" + slices.Min(linked)
		case len(switched) > 1:
			gpu.Island = "pcie-" + slices.Min(switched)
		case gpu.NUMANode != nil:
			gpu.Island = fmt.Sprintf("numa-%d", *gpu.NUMANode)
		}
	}
}

// reach returns a GPU and all that a chain of paths of one kind joins it to.
func reach(gpus []GPU, from int, joins func(Path) bool) []*GPU {
	found := []*GPU{&gpus[from]}
	for next := 0; next < len(found); next++ {
		for j, path := range found[next].Paths {
			if joins(path) && !slices.Contains(found, &gpus[j]) {
				found = append(found, &gpus[j])
			}
		}
	}
	return found
}
