package kv

import (
	"bytes"
	"container/list"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/messages"
)

// A waiter is a GET or WAIT that lacks a key. It is parked under that key alone,
// so a change visits only the waiters that it may satisfy.
type waiter struct {
	from    int
	request *messages.StoreRequest
	absent  int // index of the key that it is parked under
	place   *list.Element
}

// A backlog is one member's waiters.
type backlog struct {
	byID map[uint64]*waiter
	size int // counted against MaxWaitingSize
}

// Forget drops the waiting requests of a member that has gone.
func (t *Table) Forget(from int) {
	if b := t.members[from]; b != nil {
		for _, w := range b.byID {
			t.unpark(w)
		}
		delete(t.members, from)
	}
}

// Evict drops every waiting request, and answers each with Moved, in order of member and id.
func (t *Table) Evict() []Reply {
	var replies []Reply
	for _, from := range slices.Sorted(maps.Keys(t.members)) {
		for _, id := range slices.Sorted(maps.Keys(t.members[from].byID)) {
			replies = append(replies, Reply{from, &messages.StoreReply{Id: id, Moved: true}})
		}
	}
	t.members, t.parked = nil, nil
	return replies
}

func (t *Table) await(from int, r *messages.StoreRequest) []Reply {
	absent := t.findAbsent(r.Keys, 0)
	if absent < 0 {
		return t.answer(from, r)
	}
	b := t.backlogOf(from)
	if err := b.admit(r); err != nil {
		return refuse(from, r.Id, err)
	}
	kept := &messages.StoreRequest{Id: r.Id, Verb: r.Verb, Keys: make([][]byte, len(r.Keys))}
	for i, key := range r.Keys {
		kept.Keys[i] = bytes.Clone(key)
	}
	w := &waiter{from: from, request: kept}
	b.byID[r.Id] = w
	b.size += keysSize(r.Keys)
	t.park(w, absent)
	return nil
}

func (t *Table) backlogOf(from int) *backlog {
	if t.members == nil {
		t.members, t.parked = make(map[int]*backlog), make(map[string]*list.List)
	}
	if t.members[from] == nil {
		t.members[from] = &backlog{byID: make(map[uint64]*waiter)}
	}
	return t.members[from]
}

func (b *backlog) admit(r *messages.StoreRequest) error {
	switch size := b.size + keysSize(r.Keys); {
	case b.byID[r.Id] != nil:
		return fmt.Errorf("request %d is already waiting", r.Id)
	case len(b.byID) >= MaxWaiting:
		return fmt.Errorf("this member has %d requests waiting, which is the limit", MaxWaiting)
	case size > MaxWaitingSize:
		return fmt.Errorf("this member would wait on %d bytes of keys, and the limit is %d", size, MaxWaitingSize)
	}
	return nil
}

// findAbsent returns the index of a key that does not exist, or -1. It begins at start, so that keys
// which arrive in order cost linear time, and wraps around, since an earlier key may have been deleted.
func (t *Table) findAbsent(keys [][]byte, start int) int {
	for step := range keys {
		if i := (start + step) % len(keys); !t.has(keys[i]) {
			return i
		}
	}
	return -1
}

// answer replies to a GET or WAIT whose keys all exist.
func (t *Table) answer(to int, r *messages.StoreRequest) []Reply {
	reply := &messages.StoreReply{Id: r.Id}
	if r.Verb == messages.StoreRequest_WAIT {
		return []Reply{{to, reply}}
	}
	reply.Values = make([][]byte, len(r.Keys))
	size := 0
	for i, key := range r.Keys {
		reply.Values[i] = t.values[string(key)]
		size += KeyOverhead + len(reply.Values[i])
	}
	if size > MaxMessageSize {
		return refuse(to, r.Id, fmt.Errorf("the reply would have %d bytes, and the limit is %d; get fewer keys at once", size, MaxMessageSize))
	}
	for i, value := range reply.Values {
		reply.Values[i] = bytes.Clone(value)
	}
	return []Reply{{to, reply}}
}

// wake moves on the waiters under each of keys that now exists, and appends the answers to replies.
func (t *Table) wake(keys [][]byte, replies []Reply) []Reply {
	for _, key := range keys {
		queue := t.parked[string(key)]
		if queue == nil || !t.has(key) {
			continue
		}
		for queue.Len() > 0 {
			w := queue.Front().Value.(*waiter)
			if absent := t.findAbsent(w.request.Keys, w.absent); absent >= 0 {
				t.unpark(w)
				t.park(w, absent)
			} else {
				t.cancel(w.from, w.request.Id)
				replies = append(replies, t.answer(w.from, w.request)...)
			}
		}
	}
	return replies
}

func (t *Table) cancel(from int, id uint64) {
	b := t.members[from]
	if b == nil || b.byID[id] == nil {
		return
	}
	w := b.byID[id]
	t.unpark(w)
	delete(b.byID, id)
	b.size -= keysSize(w.request.Keys)
}

func (t *Table) park(w *waiter, absent int) {
	key := w.request.Keys[absent]
	queue := t.parked[string(key)]
	if queue == nil {
		queue = list.New()
		t.parked[string(key)] = queue
	}
	w.absent, w.place = absent, queue.PushBack(w)
}

func (t *Table) unpark(w *waiter) {
	key := w.request.Keys[w.absent]
	queue := t.parked[string(key)]
	if queue.Remove(w.place); queue.Len() == 0 {
		delete(t.parked, string(key))
	}
}
