package host

import (
	"fmt"

	"github.com/muster/muster/internal/memfd"
	"github.com/muster/muster/messages"
)

// memory is the real env.Memory.
type memory struct{ self *messages.Member }

func regionName(owner *messages.Member, serial uint64) string {
	return fmt.Sprintf("muster-%s-%d", owner.Id, serial)
}

func (m memory) Alloc(serial uint64, size int) ([]byte, int, error) {
	return memfd.Create(regionName(m.self, serial), size)
}

func (memory) Free(region []byte, handle int) error { return memfd.Free(region, handle) }

func (memory) Map(owner *messages.Member, serial uint64, handle int) ([]byte, error) {
	return memfd.Map(regionName(owner, serial), int(owner.Pid), handle)
}

func (memory) Unmap(region []byte) { memfd.Unmap(region) }
