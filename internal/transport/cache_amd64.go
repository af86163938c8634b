package transport

import "unsafe"

// prefetch starts to load a cache line, and prefetchToWrite to take it from other cores. Neither waits.
//
//go:noescape
func prefetch(line unsafe.Pointer)

//go:noescape
func prefetchToWrite(line unsafe.Pointer)

// relax leaves the core's resources to its other hardware thread for a moment.
func relax()
