// Package control has collectives for small control data, built on a key-value store.
//
// Calls match by a string key, not by order, and a key serves one call. There is no root
// argument: the root is the rank that calls the root's method.
package control

import (
	"context"
	"fmt"
	"hash/maphash"
	"sync"
	"time"
)

const (
	// DefaultTimeout bounds a call whose context has no deadline.
	DefaultTimeout = 5 * time.Minute
	// MaxKeySize is the longest key of a call, in bytes. It leaves room in the store's keys for prefixes.
	MaxKeySize = 1 << 10
)

// Store is what the collectives need of a key-value store. Each method is atomic, safe for
// concurrent use, returns when its context ends, and shares no memory with its caller.
type Store interface {
	MultiSet(ctx context.Context, keys []string, values [][]byte) error
	// MultiGet waits until every key exists.
	MultiGet(ctx context.Context, keys ...string) ([][]byte, error)
	// CompareAndSet takes an empty expected value to match an absent key.
	CompareAndSet(ctx context.Context, key string, expected, desired []byte) (current []byte, swapped bool, err error)
	Check(ctx context.Context, keys ...string) ([]bool, error)
	Delete(ctx context.Context, keys ...string) (int, error)
}

// Collectives makes one rank's calls. It is safe for concurrent use.
type Collectives struct {
	store      Store
	rank, size int
	used       keySet
	sweeper    sweeper
}

// New returns the collectives of one rank among size, all of which share store.
// Each rank makes one for a store; another set of them needs its own prefix.
func New(store Store, rank, size int) (*Collectives, error) {
	if store == nil {
		return nil, fmt.Errorf("control: %w: the store is nil", ErrInvalid)
	}
	if rank < 0 || rank >= size {
		return nil, fmt.Errorf("control: %w: %d is not a rank of a group of %d", ErrInvalid, rank, size)
	}
	return &Collectives{
		store: store, rank: rank, size: size,
		used: keySet{
			seeds:  [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
			hashes: make(map[[2]uint64]struct{}),
		},
		sweeper: sweeper{store: store, rank: rank, size: size},
	}, nil
}

// A keySet remembers keys by a hash that is wide enough never to collide in practice.
type keySet struct {
	seeds  [2]maphash.Seed
	mu     sync.Mutex
	hashes map[[2]uint64]struct{}
}

// add reports whether key is new.
func (s *keySet) add(key string) bool {
	hash := [2]uint64{maphash.String(s.seeds[0], key), maphash.String(s.seeds[1], key)}
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.hashes)
	s.hashes[hash] = struct{}{}
	return len(s.hashes) > before
}
