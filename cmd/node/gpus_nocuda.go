//go:build nocuda

package main

import (
	"errors"

	"github.com/muster/muster/device"
)

// Code that can load a driver needs the dynamic loader, even with no cgo. The tag nocuda is for a static binary.
var errNoCUDA = errors.New("cuda: not in this build, which has the tag nocuda")

func countGPUs() (int, error)            { return 0, errNoCUDA }
func openGPU(int) (device.Device, error) { return nil, errNoCUDA }
