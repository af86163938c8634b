package parcel

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// create makes a region that cannot shrink, which would crash whoever reads it.
func create(size int) (fd int, memory []byte, err error) {
	if fd, err = unix.MemfdCreate("muster-parcel", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING); err != nil {
		return 0, nil, err
	}
	if err = unix.Ftruncate(fd, int64(size)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK)
	}
	if err == nil {
		memory, err = unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		_ = unix.Close(fd)
	}
	return fd, memory, err
}

// attach maps the other end's region, and closes its descriptor.
func attach(fd int) ([]byte, error) {
	defer func() { _ = unix.Close(fd) }()
	var info unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err = errors.Join(err, unix.Fstat(fd, &info)); err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return nil, errors.Join(errors.New("a descriptor is not a sealed region"), err)
	}
	return unix.Mmap(fd, 0, int(info.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

// makePrivate replaces a shared mapping with private memory that has its first bytes.
// If the process is out of memory for that, the mapping stays.
func makePrivate(memory []byte, keep int) {
	size := uintptr(len(memory))
	private, err := unix.MmapPtr(-1, 0, nil, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil {
		copy(unsafe.Slice((*byte)(private), keep), memory)
		_, _ = unix.MremapPtr(private, size, unsafe.Pointer(&memory[0]), size, unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED)
	}
}
