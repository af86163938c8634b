package actors

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
)

// ErrUnset is the error of a SequenceNum that has no value.
var ErrUnset = errors.New("muster: the sequence number is not set")

// SequenceNum is a 64-bit counter that is safe for concurrent use. The zero value is unset.
type SequenceNum struct {
	value atomic.Uint64
	set   atomic.Bool
}

// Set gives the counter a value.
func (s *SequenceNum) Set(value uint64) {
	s.value.Store(value)
	s.set.Store(true)
}

// IsSet reports whether the counter has a value.
func (s *SequenceNum) IsSet() bool { return s.set.Load() }

// Get returns the value.
func (s *SequenceNum) Get() (uint64, error) {
	if !s.IsSet() {
		return 0, ErrUnset
	}
	return s.value.Load(), nil
}

// GetAndIncrement adds one, and returns the value from before.
func (s *SequenceNum) GetAndIncrement() (uint64, error) {
	if !s.IsSet() {
		return 0, ErrUnset
	}
	return s.value.Add(1) - 1, nil
}

// Increment adds one.
func (s *SequenceNum) Increment() error {
	_, err := s.GetAndIncrement()
	return err
}

// MarshalBinary returns the value as 8 little-endian bytes.
func (s *SequenceNum) MarshalBinary() ([]byte, error) {
	value, err := s.Get()
	if err != nil {
		return nil, err
	}
	return binary.LittleEndian.AppendUint64(nil, value), nil
}

// UnmarshalBinary sets the value from 8 little-endian bytes.
func (s *SequenceNum) UnmarshalBinary(data []byte) error {
	if len(data) != 8 {
		return fmt.Errorf("muster: a sequence number has 8 bytes, not %d", len(data))
	}
	s.Set(binary.LittleEndian.Uint64(data))
	return nil
}

// Sequence returns a copy of the group's count of ordered calls.
func (g *Group) Sequence() *SequenceNum {
	copied := new(SequenceNum)
	copied.Set(g.ordered())
	return copied
}

func (g *Group) ordered() uint64 { return g.sequence.value.Load() }
