package main

import (
	"cmp"
	"errors"
	"log/slog"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster"
	"github.com/muster/muster/device"
	"github.com/muster/muster/internal/bench"
)

// deviceFlags put a benchmark's buffers on a device.
type deviceFlags struct {
	kind, workspace string
	// opened has this rank's device, once it has one.
	opened []device.Device
}

var workspaces = map[string]muster.Option{"host": muster.Workspace(muster.HostWorkspace), "device": muster.Workspace(muster.DeviceWorkspace)}

// checkDevice also looks for a GPU, so that its absence is reported once and not by every rank.
func (f *deviceFlags) checkDevice() error {
	err := errors.Join(oneOf("device", f.kind, "cuda", device.HostKind), oneOf("workspace", f.workspace, "host", "device"))
	f.kind, f.workspace = strings.ToLower(f.kind), strings.ToLower(f.workspace)
	switch {
	case err != nil:
	case f.kind == "" && f.workspace != "":
		err = errors.New("--workspace needs --device")
	case f.kind == "cuda":
		_, err = someGPUs()
	}
	return err
}

func (f *deviceFlags) openDevice(config *muster.Config) (err error) {
	name := f.kind
	if name != device.HostKind {
		count, err := someGPUs()
		if err != nil {
			return err
		}
		name = strconv.Itoa(*cmp.Or(config.Rank, new(0)) % count)
	}
	f.opened, err = openDevices(name, cmp.Or(config.Logger, slog.Default()))
	config.Devices = f.opened
	return err
}

// placement ends a table's heading with where its buffers were.
func (f *deviceFlags) placement(row bench.Row) (text string) {
	if f.kind == device.HostKind {
		text = ", on the host device, which is no GPU"
	} else if f.kind != "" {
		text = ", on " + f.opened[0].Info().Name
	}
	if row.Workspace != "" {
		text += ", " + row.Workspace + " workspace"
	}
	return text
}

func (f *benchFlags) timeCopies(sizes []int) error {
	if f.kind == "" {
		return errors.New("copies needs --device")
	}
	if err := f.openDevice(&muster.Config{}); err != nil {
		return err
	}
	var rows []bench.Row
	for _, size := range sizes {
		measured, err := bench.Copies(f.opened[0], size)
		if err != nil {
			return err
		}
		rows = append(rows, measured...)
	}
	slices.SortStableFunc(rows, func(a, b bench.Row) int { return cmp.Compare(b.Op, a.Op) })
	return f.tabulate(len(rows), true, func(i int) (bench.Row, error) { return rows[i], nil })
}
