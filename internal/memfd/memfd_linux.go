package memfd

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Create returns zeroed memory, and the descriptor that others find it by. The name must be unique on the host.
func Create(name string, size int) (memory []byte, fd int, err error) {
	if fd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC); err != nil {
		return nil, 0, os.NewSyscallError("memfd_create", err)
	}
	if err = unix.Ftruncate(fd, int64(size)); err == nil {
		memory, err = unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		return nil, 0, errors.Join(err, unix.Close(fd))
	}
	return memory, fd, nil
}

var errElsewhere = errors.New("its owner is another user's, or in another process namespace, or has let go of it")

// Map returns another process's memory, read-only.
func Map(name string, pid, ownersFd int) ([]byte, error) {
	// The process id may mean another process here, so check what the descriptor is before opening it, and after.
	isIt := func(path string) bool {
		target, _ := os.Readlink(path)
		return target == "/memfd:"+name+" (deleted)"
	}
	path := fmt.Sprintf("/proc/%d/fd/%d", pid, ownersFd)
	if !isIt(path) {
		return nil, errElsewhere
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	var info unix.Stat_t
	if err := unix.Fstat(fd, &info); err != nil || !isIt(fmt.Sprint("/proc/self/fd/", fd)) {
		return nil, errElsewhere
	}
	return unix.Mmap(fd, 0, int(info.Size), unix.PROT_READ, unix.MAP_SHARED)
}
