package control_test

import (
	"context"
	"errors"
	"sync"

	"github.com/muster/muster/internal/kv"
	"github.com/muster/muster/messages"
)

// memoryStore is the real state machine behind a mutex.
type memoryStore struct {
	mu       sync.Mutex
	table    kv.Table
	requests uint64
	waiting  map[uint64]chan *messages.StoreReply
	failure  error // returned for every request
	stalled  bool  // no request is answered
}

func (s *memoryStore) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *memoryStore) do(ctx context.Context, verb messages.StoreRequest_Verb, keys []string, values ...[]byte) (*messages.StoreReply, error) {
	r := &messages.StoreRequest{Verb: verb, Keys: make([][]byte, len(keys)), Values: values}
	for i, key := range keys {
		r.Keys[i] = []byte(key)
	}
	answer, err := make(chan *messages.StoreReply, 1), ctx.Err()
	s.locked(func() {
		if err = errors.Join(err, s.failure); err != nil || s.stalled {
			return
		}
		s.requests++
		r.Id, s.waiting[s.requests] = s.requests, answer
		for _, reply := range s.table.Apply(0, r) {
			s.waiting[reply.Message.Id] <- reply.Message
			delete(s.waiting, reply.Message.Id)
		}
	})
	if err != nil {
		return nil, err
	}
	select {
	case reply := <-answer:
		if reply.Refusal != "" {
			return nil, errors.New(reply.Refusal)
		}
		return reply, nil
	case <-ctx.Done():
		s.locked(func() { s.table.Apply(0, &messages.StoreRequest{Id: r.Id, Verb: messages.StoreRequest_CANCEL}) })
		return nil, ctx.Err()
	}
}

func (s *memoryStore) MultiSet(ctx context.Context, keys []string, values [][]byte) error {
	_, err := s.do(ctx, messages.StoreRequest_SET, keys, values...)
	return err
}

func (s *memoryStore) MultiGet(ctx context.Context, keys ...string) ([][]byte, error) {
	reply, err := s.do(ctx, messages.StoreRequest_GET, keys)
	return reply.GetValues(), err
}

func (s *memoryStore) CompareAndSet(ctx context.Context, key string, expected, desired []byte) ([]byte, bool, error) {
	reply, err := s.do(ctx, messages.StoreRequest_COMPARE_AND_SET, []string{key}, expected, desired)
	if err != nil {
		return nil, false, err
	}
	return reply.Values[0], reply.Present[0], nil
}

func (s *memoryStore) Check(ctx context.Context, keys ...string) ([]bool, error) {
	reply, err := s.do(ctx, messages.StoreRequest_CHECK, keys)
	return reply.GetPresent(), err
}

func (s *memoryStore) Delete(ctx context.Context, keys ...string) (int, error) {
	reply, err := s.do(ctx, messages.StoreRequest_DELETE, keys)
	return int(reply.GetNumber()), err
}

func (s *memoryStore) keyCount() int64 {
	reply, _ := s.do(context.Background(), messages.StoreRequest_COUNT, []string{""})
	return reply.Number
}
