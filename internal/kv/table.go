// Package kv is the key-value store as a state machine: it takes a request and returns the replies
// to send. It has no goroutines and no clock, and the same requests always give the same replies.
package kv

import (
	"bytes"
	"container/list"
	"fmt"
	"strconv"
	"strings"

	"github.com/muster/muster/messages"
)

// Reply is a message to send, and the member to send it to.
type Reply struct {
	To      int
	Message *messages.StoreReply
}

// Table holds the store's contents and the requests that wait on it. The zero value is empty and
// ready. It is not safe for concurrent use. It shares no memory with requests or replies.
type Table struct {
	values map[string][]byte
	size   int // counted against MaxStoreSize

	parked  map[string]*list.List // of *waiter, under one absent key that each needs
	members map[int]*backlog
}

// Apply carries out a member's request. It returns the reply, unless the request must wait or is
// a CANCEL, and then the replies to the waiting requests that it satisfies.
func (t *Table) Apply(from int, r *messages.StoreRequest) []Reply {
	reply := &messages.StoreReply{Id: r.GetId()}
	err := Validate(r)
	if err != nil {
		return refuse(from, reply.Id, err)
	}
	switch r.Verb {
	case messages.StoreRequest_GET, messages.StoreRequest_WAIT:
		return t.await(from, r)
	case messages.StoreRequest_CANCEL:
		t.cancel(from, r.Id)
		return nil
	case messages.StoreRequest_SET:
		err = t.set(r.Keys, r.Values)
	case messages.StoreRequest_ADD:
		reply.Number, err = t.add(r.Keys[0], r.Number)
	case messages.StoreRequest_COMPARE_AND_SET:
		err = t.compareAndSet(r.Keys[0], r.Values[0], r.Values[1], reply)
	case messages.StoreRequest_APPEND:
		err = t.extend(r.Keys[0], r.Values[0])
	case messages.StoreRequest_CHECK:
		reply.Present = t.check(r.Keys)
	case messages.StoreRequest_DELETE:
		reply.Number = t.remove(r.Keys)
	case messages.StoreRequest_COUNT:
		reply.Number = t.count(string(r.Keys[0]))
	}
	if err != nil {
		return refuse(from, r.Id, err)
	}
	return t.wake(r.Keys, []Reply{{from, reply}})
}

func refuse(to int, id uint64, reason error) []Reply {
	return []Reply{{to, &messages.StoreReply{Id: id, Refusal: reason.Error()}}}
}

func (t *Table) set(keys, values [][]byte) error {
	// Only the last value of a repeated key stays, so only that one is charged and copied.
	last := make(map[string]int)
	for i, key := range keys {
		last[string(key)] = i
	}
	growth := 0
	for _, i := range last {
		growth += t.growth(keys[i], len(values[i]))
	}
	if err := t.requireRoom(growth); err != nil {
		return err
	}
	for _, i := range last {
		t.put(keys[i], bytes.Clone(values[i]))
	}
	return nil
}

func (t *Table) add(key []byte, delta int64) (int64, error) {
	var held int64
	if text, ok := t.values[string(key)]; ok {
		var err error
		if held, err = strconv.ParseInt(string(text), 10, 64); err != nil {
			return 0, fmt.Errorf("cannot add to %s: it holds %s, which is not a decimal int64", quote(key), quote(text))
		}
	}
	sum := held + delta
	if (sum > held) != (delta > 0) {
		return 0, fmt.Errorf("cannot add %d to %s: it holds %d, and the sum overflows an int64", delta, quote(key), held)
	}
	return sum, t.putIfRoom(key, strconv.AppendInt(nil, sum, 10))
}

func (t *Table) compareAndSet(key, expected, desired []byte, reply *messages.StoreReply) error {
	matches := bytes.Equal(t.values[string(key)], expected)
	if matches {
		if err := t.putIfRoom(key, bytes.Clone(desired)); err != nil {
			return err
		}
	}
	reply.Values, reply.Present = [][]byte{bytes.Clone(t.values[string(key)])}, []bool{matches}
	return nil
}

func (t *Table) extend(key, suffix []byte) error {
	held := t.values[string(key)]
	if err := validateValueSize(key, len(held)+len(suffix)); err != nil {
		return err
	}
	return t.putIfRoom(key, append(held, suffix...))
}

func (t *Table) check(keys [][]byte) []bool {
	present := make([]bool, len(keys))
	for i, key := range keys {
		present[i] = t.has(key)
	}
	return present
}

func (t *Table) remove(keys [][]byte) (removed int64) {
	for _, key := range keys {
		if value, ok := t.values[string(key)]; ok {
			delete(t.values, string(key))
			t.size -= entrySize(len(key), len(value))
			removed++
		}
	}
	return removed
}

func (t *Table) count(prefix string) (matches int64) {
	if prefix == "" {
		return int64(len(t.values))
	}
	for key := range t.values {
		if strings.HasPrefix(key, prefix) {
			matches++
		}
	}
	return matches
}

func (t *Table) has(key []byte) bool {
	_, ok := t.values[string(key)]
	return ok
}

func entrySize(keySize, valueSize int) int { return KeyOverhead + keySize + valueSize }

// growth is how much larger the store would be if key held a value of this size.
func (t *Table) growth(key []byte, valueSize int) int {
	if held, ok := t.values[string(key)]; ok {
		return valueSize - len(held)
	}
	return entrySize(len(key), valueSize)
}

func (t *Table) requireRoom(growth int) error {
	if t.size+growth > MaxStoreSize {
		return fmt.Errorf("the store would have %d bytes, and the limit is %d; delete keys first", t.size+growth, MaxStoreSize)
	}
	return nil
}

func (t *Table) putIfRoom(key, value []byte) error {
	err := t.requireRoom(t.growth(key, len(value)))
	if err == nil {
		t.put(key, value)
	}
	return err
}

// put takes ownership of value.
func (t *Table) put(key, value []byte) {
	if t.values == nil {
		t.values = make(map[string][]byte)
	}
	t.size += t.growth(key, len(value))
	t.values[string(key)] = value
}
