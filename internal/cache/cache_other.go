//go:build !amd64

package cache

import (
	"sync/atomic"
	"unsafe"
)

const fastStrings = false

func copyString(_, _ unsafe.Pointer, _ int) {}

// Prefetch does nothing here.
func Prefetch(unsafe.Pointer) {}

// PrefetchToWrite does nothing here.
func PrefetchToWrite(unsafe.Pointer) {}

// Relax does nothing here.
func Relax() {}

// Publish stores a word after all earlier stores.
func Publish(word *uint64, value uint64) { atomic.StoreUint64(word, value) }
