// Package memfd makes memory that other processes on the host can read with no link and no
// file to clean up: they open the owner's descriptor through /proc. It needs Linux.
package memfd

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Free undoes Create. Others keep what they have mapped.
func Free(memory []byte, fd int) error {
	if fd < 0 {
		return unix.Munmap(memory)
	}
	return errors.Join(unix.Munmap(memory), unix.Close(fd))
}

// Unmap undoes Map.
func Unmap(memory []byte) { _ = unix.Munmap(memory) } // It fails only for what is not mapped.
