package cuda

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/device"
)

func deviceAt(ordinal int) (id deviceID, err error) {
	err = cuDeviceGet.call(uintptr(unsafe.Pointer(&id)), uintptr(ordinal))
	return id, err
}

// identify writes a GPU's UUID as NVML and nvidia-smi do.
func identify(id deviceID) (string, error) {
	var u uuid
	err := cuDeviceGetUuid.call(uintptr(unsafe.Pointer(&u)), uintptr(id))
	return fmt.Sprintf("GPU-%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:]), err
}

// describe fills in what needs no context, for one of count GPUs.
func describe(id deviceID, count int) (info device.Info, err error) {
	var name [256]byte
	if err := cuDeviceGetName.call(uintptr(unsafe.Pointer(&name)), uintptr(len(name)), uintptr(id)); err != nil {
		return info, err
	}
	info.Kind, info.Name = "cuda", unix.ByteSliceToString(name[:])
	if err := cuDeviceTotalMem.call(uintptr(unsafe.Pointer(&info.Memory)), uintptr(id)); err != nil {
		return info, err
	}
	if info.ID, err = identify(id); err != nil {
		return info, err
	}
	info.Peers, err = peersOf(id, count)
	return info, err
}

func peersOf(id deviceID, count int) (peers []string, err error) {
	for ordinal := range count {
		other, err := deviceAt(ordinal)
		if err != nil {
			return nil, err
		}
		// Another GPU that cannot answer is no peer, and no reason to refuse this one.
		var reaches int32
		if other == id || cuDeviceCanAccessPeer.try(uintptr(unsafe.Pointer(&reaches)), uintptr(id), uintptr(other)) != success || reaches == 0 {
			continue
		}
		peer, err := identify(other)
		if err != nil {
			return nil, err
		}
		peers = append(peers, peer)
	}
	return peers, nil
}

// domain tries an export, since some platforms have no IPC and no attribute says so for memory.
func (g *gpu) domain() (string, error) {
	probe, err := g.Alloc(1)
	if err != nil {
		return "", err
	}
	if _, err = g.Share(probe); err != nil && !errors.Is(err, device.ErrFailed) {
		return "", g.Free(probe)
	}
	return surroundings(), errors.Join(err, g.Free(probe))
}

// surroundings names all that might keep two processes from each other's handles: the kernel,
// namespaces, /dev/shm and the user. A needless difference costs only speed. It is empty if one is unknown.
func surroundings() string {
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	ipc, ipcErr := os.Readlink("/proc/self/ns/ipc")
	pid, pidErr := os.Readlink("/proc/self/ns/pid")
	var shm unix.Stat_t
	if errors.Join(bootErr, ipcErr, pidErr, unix.Stat("/dev/shm", &shm)) != nil {
		return ""
	}
	return fmt.Sprintf("cuda %s %s %s shm:%d:%d user:%d", strings.TrimSpace(string(boot)), ipc, pid, shm.Dev, shm.Ino, os.Geteuid())
}
