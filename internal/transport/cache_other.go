//go:build !amd64

package transport

import "unsafe"

func prefetch(unsafe.Pointer)        {}
func prefetchToWrite(unsafe.Pointer) {}
func relax()                         {}
