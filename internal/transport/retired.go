package transport

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// retireAfter outlasts the recovery from a death.
const retireAfter = 100 * time.Millisecond

// retired holds the rings of closed links for a moment. Freeing one takes about a millisecond,
// which would otherwise come just when the group is hurrying to its next view.
type retired struct {
	mu       sync.Mutex
	mappings [][]byte
	timer    *time.Timer
}

func (r *retired) add(memory []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mappings = append(r.mappings, memory); len(r.mappings) == 1 {
		r.timer = time.AfterFunc(retireAfter, r.free)
	}
}

func (r *retired) free() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, memory := range r.mappings {
		_ = unix.Munmap(memory)
	}
	if r.mappings = nil; r.timer != nil {
		r.timer.Stop()
	}
}
