package main

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/device"
	"github.com/muster/muster/device/nvml"
)

// someGPUs is countGPUs for callers that need at least one.
func someGPUs() (int, error) {
	count, err := countGPUs()
	if err == nil && count == 0 {
		err = errors.New("cuda: this process sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES")
	}
	return count, err
}

// parseOrdinals reads a list of GPUs, or "all".
func parseOrdinals(list string) (ordinals []int, err error) {
	if list == "all" {
		count, err := someGPUs()
		for ordinal := range count {
			ordinals = append(ordinals, ordinal)
		}
		return ordinals, err
	}
	for text := range strings.SplitSeq(list, ",") {
		ordinal, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil || ordinal < 0 || slices.Contains(ordinals, ordinal) {
			return nil, fmt.Errorf("--devices is %q, and must be all, host, or different GPU numbers such as 0,1", list)
		}
		ordinals = append(ordinals, ordinal)
	}
	return ordinals, nil
}

// openDevices opens what a list names. GPUs get their islands from NVML if it is there, and their problems are logged.
func openDevices(list string, log *slog.Logger) (devices []device.Device, err error) {
	switch list = strings.ToLower(list); list {
	case "":
		return nil, nil
	case device.HostKind:
		return []device.Device{device.NewHost(device.HostConfig{})}, nil
	}
	ordinals, err := parseOrdinals(list)
	if err != nil {
		return nil, err
	}
	inventory, unread := nvml.Read()
	for _, ordinal := range ordinals {
		d, err := openGPU(ordinal)
		if err != nil {
			return nil, errors.Join(err, closeDevices(devices))
		}
		if gpu := inventory.Find(d.Info()); gpu != nil && len(gpu.Problems) > 0 {
			log.Warn("a GPU is not healthy", "gpu", ordinal, "problems", strings.Join(gpu.Problems, "; "))
		}
		devices = append(devices, inventory.Place(d))
	}
	if unread != nil {
		log.Debug("the GPUs' links and health are unknown", "NVML", unread)
	}
	return devices, nil
}

func closeDevices(devices []device.Device) (err error) {
	for _, d := range devices {
		err = errors.Join(err, d.Close())
	}
	return err
}
