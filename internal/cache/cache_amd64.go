package cache

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

var fastStrings = cpu.X86.HasERMS

//go:noescape
func copyString(to, from unsafe.Pointer, n int)

// Prefetch starts to load two lines, and does not wait. They need not be mapped.
//
//go:noescape
func Prefetch(line unsafe.Pointer)

// PrefetchToWrite starts to take two lines from other cores, and does not wait.
//
//go:noescape
func PrefetchToWrite(line unsafe.Pointer)

// Relax leaves the core's resources to its other hardware thread for a moment.
func Relax()

// Publish stores a word after all earlier stores. Unlike an atomic store here, it does not wait for them.
func Publish(word *uint64, value uint64) { *word = value }
