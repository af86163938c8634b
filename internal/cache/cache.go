// Package cache moves bytes between cores as cheaply as the processor allows.
package cache

import "unsafe"

const (
	// Under minString bytes, the string instruction takes longer to start than to run.
	minString = 2 << 10
	// Over maxString, it would keep the scheduler waiting, and Go's own copy streams past the cache.
	maxString = 1 << 20

	line, page = 64, 4096
)

// Copy is the built-in, for slices that are the same memory or do not overlap. Where it can, it writes
// whole lines without first fetching them from memory or from the core that last read them.
func Copy(dst, src []byte) {
	if len(src) < minString {
		copy(dst, src)
		return
	}
	copyLong(dst, src)
}

func copyLong(dst, src []byte) {
	to, from := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src))
	n, ahead := min(len(dst), len(src)), (uintptr(to)-uintptr(from))%page
	// Some of AMD's processors crawl if dst is just ahead of src within a page.
	if n > maxString || !fastStrings || to == from || ahead > 0 && ahead < line {
		copy(dst, src)
		return
	}
	copyString(to, from, n)
}
