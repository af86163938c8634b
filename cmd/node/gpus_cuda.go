//go:build !nocuda

package main

import "github.com/muster/muster/device/cuda"

var countGPUs, openGPU = cuda.Count, cuda.Open
