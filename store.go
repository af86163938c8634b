package muster

import (
	"context"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/messages"
)

// ErrStoreLost is the error of every request to a store whose holder has died. Such an error is a [PeerLostError] too.
var ErrStoreLost = actors.ErrStoreLost

// Store is a key-value store that the ranks of a group share, for small control data.
// Each method is atomic, and safe for concurrent use. The lowest rank holds the contents,
// and hands them on when it closes its group.
type Store struct {
	group  *Group
	prefix string
}

// Store returns the group's store. Each group has keys of its own.
func (g *Group) Store() *Store {
	if g.check(context.Background()) != nil {
		return &Store{}
	}
	return &Store{g, g.actor.Key() + "/"}
}

// WithPrefix returns a view of the keys that start with prefix, which it leaves out.
func (s *Store) WithPrefix(prefix string) *Store { return &Store{s.group, s.prefix + prefix} }

func (s *Store) do(ctx context.Context, request *messages.StoreRequest, keys ...string) (*messages.StoreReply, error) {
	if err := s.group.check(ctx); err != nil {
		return nil, err
	}
	for _, key := range keys {
		request.Keys = append(request.Keys, []byte(s.prefix+key))
	}
	return s.group.actor.Store(ctx, request)
}

// Set gives a key a value.
func (s *Store) Set(ctx context.Context, key string, value []byte) error {
	return s.MultiSet(ctx, []string{key}, [][]byte{value})
}

// MultiSet gives each key the value beside it.
func (s *Store) MultiSet(ctx context.Context, keys []string, values [][]byte) error {
	_, err := s.do(ctx, &messages.StoreRequest{Verb: messages.StoreRequest_SET, Values: values}, keys...)
	return err
}

// Get waits until a key exists, and returns its value.
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	values, err := s.MultiGet(ctx, key)
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

// MultiGet waits until all the keys exist, and returns their values.
func (s *Store) MultiGet(ctx context.Context, keys ...string) ([][]byte, error) {
	reply, err := s.do(ctx, &messages.StoreRequest{Verb: messages.StoreRequest_GET}, keys...)
	return reply.GetValues(), err
}

// Wait waits until all the keys exist.
func (s *Store) Wait(ctx context.Context, keys ...string) error {
	_, err := s.do(ctx, &messages.StoreRequest{Verb: messages.StoreRequest_WAIT}, keys...)
	return err
}

// Check reports whether each key exists, without waiting.
func (s *Store) Check(ctx context.Context, keys ...string) ([]bool, error) {
	reply, err := s.do(ctx, &messages.StoreRequest{Verb: messages.StoreRequest_CHECK}, keys...)
	return reply.GetPresent(), err
}

// Add adds to a number that is kept as decimal text, and returns the sum. An absent key counts as 0.
func (s *Store) Add(ctx context.Context, key string, delta int64) (int64, error) {
	reply, err := s.do(ctx, &messages.StoreRequest{Verb: messages.StoreRequest_ADD, Number: delta}, key)
	return reply.GetNumber(), err
}

// Append adds to the end of a key's value. An absent key counts as empty.
func (s *Store) Append(ctx context.Context, key string, value []byte) error {
	_, err := s.do(ctx, &messages.StoreRequest{Verb: messages.StoreRequest_APPEND, Values: [][]byte{value}}, key)
	return err
}

// CompareAndSet sets a key if it holds expected; an empty expected also matches an absent key.
// It returns what the key holds afterwards, and whether it was set.
func (s *Store) CompareAndSet(ctx context.Context, key string, expected, desired []byte) (current []byte, swapped bool, err error) {
	reply, err := s.do(ctx, &messages.StoreRequest{Verb: messages.StoreRequest_COMPARE_AND_SET, Values: [][]byte{expected, desired}}, key)
	if err != nil {
		return nil, false, err
	}
	return reply.Values[0], reply.Present[0], nil
}

// Delete removes keys, and returns how many of them existed.
func (s *Store) Delete(ctx context.Context, keys ...string) (int, error) {
	reply, err := s.do(ctx, &messages.StoreRequest{Verb: messages.StoreRequest_DELETE}, keys...)
	return int(reply.GetNumber()), err
}

// Len returns the number of keys.
func (s *Store) Len(ctx context.Context) (int, error) {
	reply, err := s.do(ctx, &messages.StoreRequest{Verb: messages.StoreRequest_COUNT}, "")
	return int(reply.GetNumber()), err
}
