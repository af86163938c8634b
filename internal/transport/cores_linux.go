package transport

import (
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// spreadOut leaves a core that a peer is spinning on too. Linux tends to wake a process
// on its waker's core, and can take a tenth of a second to part the two again. MPI
// avoids that by pinning its ranks; this moves one thread once, and pins nothing.
func (p *Poller) spreadOut() {
	var core uint32
	if _, _, errno := syscall.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&core)), 0, 0); errno != 0 {
		return
	}
	shared := false
	for _, r := range p.rings {
		if r.mine.core.Load() != core+1 {
			r.mine.core.Store(core + 1)
		}
		shared = shared || r.dialed && r.theirs.core.Load() == core+1 && r.theirs.asleep.Load() == 0
	}
	if !shared {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	free := allowed
	for _, r := range p.rings {
		if theirs := r.theirs.core.Load(); theirs > 0 {
			free.Clear(int(theirs - 1))
		}
	}
	if unix.SchedSetaffinity(0, &free) == nil {
		_ = unix.SchedSetaffinity(0, &allowed)
	}
}
