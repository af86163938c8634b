package sim

import (
	"errors"

	"github.com/muster/muster/messages"
)

// memory is a process's env.Memory. A reader sees the owner's very bytes, as late as it reads them.
type memory struct{ *process }

func (m memory) Alloc(serial uint64, size int) ([]byte, int, error) {
	if m.regions == nil {
		m.regions = make(map[uint64][]byte)
	}
	m.regions[serial] = make([]byte, size)
	return m.regions[serial], int(serial), nil
}

func (m memory) Free(_ []byte, handle int) error {
	delete(m.regions, uint64(handle))
	return nil
}

func (m memory) Map(owner *messages.Member, serial uint64, _ int) ([]byte, error) {
	p := m.processWith(owner.Id)
	if p.regions[serial] == nil || p.crashed {
		return nil, errors.New("its owner has let go of it")
	}
	m.borrowed++
	return p.regions[serial], nil
}

func (m memory) Unmap([]byte) { m.borrowed-- }
