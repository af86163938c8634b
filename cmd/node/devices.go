package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/muster/muster/device"
	"github.com/muster/muster/device/nvml"
)

func devicesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "devices",
		Short: "Show this host's GPUs, their health and the links between them",
		Long: `Show the GPUs that CUDA lets this process use, and what NVML knows of all the host's GPUs.
Health and topology need a build with -tags nvml. Having no GPU is not an error.`,
		Args: takes(0, "no arguments"),
	}
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object")
	cmd.RunE = func(*cobra.Command, []string) error {
		report := surveyDevices(countGPUs, openGPU, nvml.Read)
		if *asJSON {
			return json.NewEncoder(os.Stdout).Encode(report)
		}
		_, err := fmt.Print(report.text())
		return err
	}
	return cmd
}

// A deviceReport is what the two libraries say. Either may be absent, or see GPUs that the other does not.
type deviceReport struct {
	CUDA      []usableGPU    `json:"cuda"`
	CUDAError string         `json:"cuda_error,omitempty"`
	NVML      nvml.Inventory `json:"nvml"`
	NVMLError string         `json:"nvml_error,omitempty"`
}

type usableGPU struct {
	Ordinal int      `json:"ordinal"`
	UUID    string   `json:"uuid"`
	Name    string   `json:"name"`
	Memory  int      `json:"memory"`
	IPC     bool     `json:"ipc"`
	Peers   []string `json:"peers"`
	// Index is the same GPU's in NVML's list.
	Index *int   `json:"nvml_index"`
	Error string `json:"error,omitempty"`
}

func surveyDevices(count func() (int, error), open func(int) (device.Device, error), read func() (nvml.Inventory, error)) deviceReport {
	inventory, err := read()
	r := deviceReport{CUDA: []usableGPU{}, NVML: inventory, NVMLError: errorText(err)}
	r.NVML.GPUs = append([]nvml.GPU{}, inventory.GPUs...)
	n, err := count()
	r.CUDAError = errorText(err)
	for ordinal := range n {
		gpu := usableGPU{Ordinal: ordinal, Peers: []string{}}
		d, err := open(ordinal)
		if err == nil {
			info := d.Info()
			gpu.UUID, gpu.Name, gpu.Memory, gpu.IPC = info.ID, info.Name, info.Memory, info.Domain != ""
			gpu.Peers = append(gpu.Peers, info.Peers...)
			if known := inventory.Find(info); known != nil {
				gpu.Index = &known.Index
			}
			err = d.Close()
		}
		gpu.Error = errorText(err)
		r.CUDA = append(r.CUDA, gpu)
	}
	return r
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return strings.TrimPrefix(err.Error(), "cuda: ")
}

func (r deviceReport) text() string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	line := func(cells ...string) { _, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) }
	r.listCUDA(line)
	line()
	if len(r.NVML.GPUs) == 0 {
		line("NVML: " + cmp.Or(r.NVMLError, "no GPU"))
	} else {
		listInventory(r.NVML, line)
		line()
		listPaths(r.NVML.GPUs, line)
	}
	_ = table.Flush()
	return out.String()
}

func (r deviceReport) listCUDA(line func(...string)) {
	if len(r.CUDA) == 0 {
		line("CUDA: " + cmp.Or(r.CUDAError, "this process sees no GPU"))
		return
	}
	line("CUDA", "NAME", "MEMORY", "IPC", "PEERS", "NVML", "UUID")
	var failures []string
	for _, gpu := range r.CUDA {
		if gpu.Error != "" {
			failures = append(failures, fmt.Sprintf("CUDA cannot use GPU %d: %s", gpu.Ordinal, gpu.Error))
			continue
		}
		var peers []string
		for _, other := range r.CUDA {
			if slices.Contains(gpu.Peers, other.UUID) {
				peers = append(peers, strconv.Itoa(other.Ordinal))
			}
		}
		ipc := "no"
		if gpu.IPC {
			ipc = "yes"
		}
		line(strconv.Itoa(gpu.Ordinal), gpu.Name, humanize.IBytes(uint64(gpu.Memory)), ipc, cmp.Or(strings.Join(peers, ","), "-"), ifKnown("GPU%d", gpu.Index), gpu.UUID)
	}
	for _, failure := range failures {
		line(failure)
	}
}

func listInventory(inventory nvml.Inventory, line func(...string)) {
	line("NVML, driver " + inventory.Driver)
	line("GPU", "NAME", "MEMORY USED", "BUS", "PCIE", "NUMA", "TEMP", "ISLAND", "HEALTH")
	for _, gpu := range inventory.GPUs {
		memory, pcie, heat, health := "?", "?", "?", "ok"
		if gpu.Memory > 0 {
			memory = humanize.IBytes(uint64(gpu.MemoryUsed)) + " of " + humanize.IBytes(uint64(gpu.Memory))
		}
		if gpu.PCIeLanes > 0 {
			pcie = fmt.Sprintf("gen%d x%d", gpu.PCIeGeneration, gpu.PCIeLanes)
		}
		if gpu.Celsius > 0 {
			heat = fmt.Sprintf("%d C", gpu.Celsius)
		}
		if len(gpu.Unchecked) > 0 {
			health = "no fault found; not checked: " + strings.Join(gpu.Unchecked, ", ")
		}
		line(fmt.Sprintf("GPU%d", gpu.Index), cmp.Or(gpu.Name, "?"), memory, cmp.Or(gpu.BusID, "?"), pcie,
			ifKnown("%d", gpu.NUMANode), heat, cmp.Or(gpu.Island, "?"), cmp.Or(strings.Join(gpu.Problems, "; "), health))
	}
}

func listPaths(gpus []nvml.GPU, line func(...string)) {
	heading := []string{""}
	for _, gpu := range gpus {
		heading = append(heading, fmt.Sprintf("GPU%d", gpu.Index))
	}
	line(heading...)
	for i, gpu := range gpus {
		row := []string{heading[1+i]}
		for _, path := range gpu.Paths {
			row = append(row, path.String())
		}
		line(row...)
	}
	line()
	line("NV#: so many NVLinks. PIX: one PCIe switch. PXB: several. PHB: a host bridge. NODE: one NUMA node. SYS: across NUMA nodes.")
}

func ifKnown(format string, number *int) string {
	if number == nil {
		return "?"
	}
	return fmt.Sprintf(format, *number)
}
