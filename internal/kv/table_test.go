package kv

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/messages"
)

const (
	set    = messages.StoreRequest_SET
	get    = messages.StoreRequest_GET
	wait   = messages.StoreRequest_WAIT
	add    = messages.StoreRequest_ADD
	swap   = messages.StoreRequest_COMPARE_AND_SET
	check  = messages.StoreRequest_CHECK
	remove = messages.StoreRequest_DELETE
	count  = messages.StoreRequest_COUNT
	extend = messages.StoreRequest_APPEND
	cancel = messages.StoreRequest_CANCEL
)

func request(verb messages.StoreRequest_Verb, keys string, values ...string) *messages.StoreRequest {
	r := &messages.StoreRequest{Verb: verb, Keys: bytes.Fields([]byte(keys))}
	for _, value := range values {
		r.Values = append(r.Values, []byte(value))
	}
	return r
}

func addTo(key string, delta int64) *messages.StoreRequest {
	r := request(add, key)
	r.Number = delta
	return r
}

// summary gives each reply as its member, a colon and the fields that are set.
func summary(replies []Reply) string {
	var out []string
	for _, r := range replies {
		text := fmt.Sprintf("%d:%s%s", r.To, bytes.Join(r.Message.Values, []byte(",")), r.Message.Refusal)
		if r.Message.Present != nil {
			text += fmt.Sprint(r.Message.Present)
		}
		if r.Message.Number != 0 {
			text += fmt.Sprint(r.Message.Number)
		}
		if r.Message.Moved {
			text += "moved"
		}
		out = append(out, text)
	}
	return strings.Join(out, " ")
}

func expect(t *testing.T, replies []Reply, want string) {
	t.Helper()
	if got := summary(replies); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func expectRefusal(t *testing.T, table *Table, r *messages.StoreRequest, reason string) {
	t.Helper()
	before := table.size
	replies := table.Apply(0, r)
	if len(replies) != 1 || !strings.Contains(replies[0].Message.Refusal, reason) {
		t.Fatalf("got %.200q, want a refusal with %q", summary(replies), reason)
	}
	if encoded, err := proto.Marshal(replies[0].Message); err != nil || len(encoded) > 600 || table.size != before {
		t.Errorf("%s: encoded to %d bytes (%v), and the store grew by %d", reason, len(encoded), err, table.size-before)
	}
}

func TestVerbs(t *testing.T) {
	var table Table
	expect(t, table.Apply(0, request(set, "a ab a", "first", "2", "1")), "0:")
	expect(t, table.Apply(0, request(get, "ab a")), "0:2,1")
	expect(t, table.Apply(0, request(wait, "a")), "0:")
	expect(t, table.Apply(0, addTo("n", -5)), "0:-5")
	expect(t, table.Apply(0, addTo("n", 0)), "0:-5")
	expect(t, table.Apply(0, request(extend, "n", "0")), "0:")
	expect(t, table.Apply(0, request(get, "n")), "0:-50")
	expect(t, table.Apply(0, request(swap, "c", "x", "y")), "0:[false]")
	expect(t, table.Apply(0, request(check, "a c")), "0:[true false]")
	expect(t, table.Apply(0, request(swap, "c", "", "x")), "0:x[true]")
	expect(t, table.Apply(0, request(swap, "c", "", "y")), "0:x[false]")
	expect(t, table.Apply(0, request(swap, "c", "x", "y")), "0:y[true]")
	expect(t, table.Apply(0, request(count, "a")), "0:2")
	expect(t, table.Apply(0, request(remove, "a a ab c n z")), "0:4")
	if table.size != 0 {
		t.Errorf("the empty store has size %d", table.size)
	}
}

func TestEveryVerbThatCreatesAKeyWakesItsWaiters(t *testing.T) {
	for want, r := range map[string]*messages.StoreRequest{
		"0: 1:s 2:":        request(set, "k", "s"),
		"0:7 1:7 2:":       addTo("k", 7),
		"0: 1:a 2:":        request(extend, "k", "a"),
		"0:c[true] 1:c 2:": request(swap, "k", "", "c"),
	} {
		var table Table
		expect(t, table.Apply(1, request(get, "k")), "")
		expect(t, table.Apply(2, request(wait, "k")), "")
		expect(t, table.Apply(0, r), want)
	}
}

func TestAWaiterNeedsAllItsKeysAtOnce(t *testing.T) {
	var table Table
	table.Apply(1, request(get, "a b"))
	table.Apply(0, request(set, "a", "old"))
	table.Apply(0, request(remove, "a"))
	expect(t, table.Apply(0, request(set, "b", "2")), "0:")
	expect(t, table.Apply(0, request(set, "a", "1")), "0: 1:1,2")
}

func TestWaitersAreWithdrawn(t *testing.T) {
	var table Table
	for from := range 4 {
		table.Apply(from, request(get, "k"))
	}
	expect(t, table.Apply(1, request(cancel, "")), "")
	table.Forget(2)
	expect(t, table.Evict(), "0:moved 3:moved")
	expect(t, table.Apply(0, request(set, "k", "v")), "0:")
}

func TestMemoryIsNotShared(t *testing.T) {
	var table Table
	waiting, setting := request(get, "k"), request(set, "k", "v")
	table.Apply(1, waiting)
	clear(waiting.Keys[0])
	woken := table.Apply(0, setting)
	clear(setting.Values[0])
	clear(table.Apply(0, request(get, "k"))[0].Message.Values[0])
	table.Apply(0, request(extend, "k", "w"))
	expect(t, woken, "0: 1:v")
	expect(t, table.Apply(0, request(get, "k")), "0:vw")
}

func TestRefusals(t *testing.T) {
	var table Table
	largest := strings.Repeat("\xff", MaxValueSize)
	table.Apply(0, request(set, "big", largest))
	table.Apply(0, addTo("high", math.MaxInt64))
	table.Apply(0, addTo("low", math.MinInt64))
	expectRefusal(t, &table, nil, "missing")
	expectRefusal(t, &table, request(99, ""), "unknown verb")
	expectRefusal(t, &table, request(set, "a b", "1"), "number of values")
	expectRefusal(t, &table, request(add, ""), "number of keys")
	expectRefusal(t, &table, request(get, largest[:MaxKeySize+1]), "limit is 4096")
	expectRefusal(t, &table, request(set, "a", largest+"x"), "limit is 16777216")
	expectRefusal(t, &table, request(extend, "big", "x"), "limit is 16777216")
	expectRefusal(t, &table, request(set, "a b c d", largest, largest, largest, largest), "the request has")
	expectRefusal(t, &table, request(get, "big big big big"), "the reply would have")
	expectRefusal(t, &table, addTo("big", 1), "not a decimal int64")
	expectRefusal(t, &table, addTo("high", 1), "overflows")
	expectRefusal(t, &table, addTo("low", -1), "overflows")
}

func TestAFullStoreRefusesGrowth(t *testing.T) {
	table := Table{size: MaxStoreSize - entrySize(1, 2)}
	expectRefusal(t, &table, request(set, "a b", "1", "2"), "delete keys first")
	expect(t, table.Apply(0, request(set, "a", "12")), "0:")
	expectRefusal(t, &table, request(set, "a a a", "", "", "123"), "delete keys first")
	expectRefusal(t, &table, request(extend, "a", "3"), "delete keys first")
	expectRefusal(t, &table, request(swap, "a", "12", "123"), "delete keys first")
	expectRefusal(t, &table, addTo("a", 100), "delete keys first")
	expect(t, table.Apply(0, addTo("a", 1)), "0:13")
}

func TestWaitingIsLimitedForEachMember(t *testing.T) {
	var table Table
	r := request(wait, "k")
	for r.Id = range uint64(MaxWaiting) {
		table.Apply(0, r)
	}
	expectRefusal(t, &table, r, "already waiting")
	r.Id++
	expectRefusal(t, &table, r, "65536 requests waiting")
	expect(t, table.Apply(1, r), "")
	if woken := len(table.Apply(0, request(set, "k", ""))) - 1; woken != MaxWaiting+1 {
		t.Errorf("woke %d", woken)
	}
	table.members[0].size += MaxWaitingSize
	expectRefusal(t, &table, request(wait, "other"), "bytes of keys")
}

func TestHandover(t *testing.T) {
	var old, next Table
	if parts := old.Handover(); len(parts) != 1 || !parts[0].Last {
		t.Fatalf("an empty store gave %v", parts)
	}
	large := strings.Repeat("x", 12<<20)
	old.Apply(0, request(set, "a b c", large, large, "small"))
	parts := old.Handover()
	for i, part := range parts {
		if part.Last != (i == len(parts)-1) || proto.Size(part) > maxPartSize {
			t.Errorf("part %d has %d bytes, and Last is %v", i, proto.Size(part), part.Last)
		}
		next.Take(part)
	}
	if next.size != old.size {
		t.Errorf("%d bytes became %d", old.size, next.size)
	}
	expect(t, next.Apply(0, request(get, "c")), "0:small")
}
