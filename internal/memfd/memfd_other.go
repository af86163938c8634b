//go:build !linux

package memfd

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Create returns zeroed memory that no other process can find.
func Create(_ string, size int) (memory []byte, fd int, err error) {
	memory, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	return memory, -1, err
}

// Map always fails.
func Map(string, int, int) ([]byte, error) { return nil, errors.ErrUnsupported }
