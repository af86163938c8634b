package kv

import (
	"bytes"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/messages"
)

// FuzzApply runs a script on two tables. Each line is a member, a verb, an id,
// a count of keys, and then keys and values of one byte each.
func FuzzApply(f *testing.F) {
	f.Add([]byte("\x01\x02\x01\x02ab\n\x00\x01\x02\x01a7\n\x00\x04\x03\x01b\n\x00\x07\x04\x02ab"))
	f.Add([]byte("\x01\x03\x01\x01a\n\x01\x0a\x01\x00\n\x00\x09\x02\x01a\xff\n\x00\x05\x03\x01a\xffb"))
	f.Fuzz(func(t *testing.T, script []byte) {
		var table, twin Table
		for line := range bytes.SplitSeq(script, []byte("\n")) {
			from, r := parseLine(line)
			same := slices.EqualFunc(table.Apply(from, r), twin.Apply(from, r), func(a, b Reply) bool {
				_, err := proto.Marshal(a.Message)
				return err == nil && a.To == b.To && proto.Equal(a.Message, b.Message)
			})
			if !same {
				t.Fatalf("the replies to %v differ between runs, or cannot be encoded", r)
			}
			checkInvariants(t, &table)
		}
	})
}

func parseLine(line []byte) (from int, r *messages.StoreRequest) {
	if len(line) < 4 {
		return 0, nil
	}
	items := slices.Collect(slices.Chunk(line[4:], 1))
	keys := min(int(line[3]%8), len(items))
	return int(line[0] % 4), &messages.StoreRequest{
		Verb: messages.StoreRequest_Verb(line[1] % 12), Id: uint64(line[2]), Number: int64(line[2]) << 56,
		Keys: items[:keys], Values: items[keys:],
	}
}

func checkInvariants(t *testing.T, table *Table) {
	size, parked, waiting := 0, 0, 0
	for key, value := range table.values {
		size += entrySize(len(key), len(value))
	}
	for key, queue := range table.parked {
		if table.has([]byte(key)) || queue.Len() == 0 {
			t.Fatalf("%d wait for %q, which exists or is not needed", queue.Len(), key)
		}
		parked += queue.Len()
	}
	for _, b := range table.members {
		waiting += len(b.byID)
	}
	if size != table.size || parked != waiting {
		t.Fatalf("%d bytes are counted as %d, and %d of %d waiters are parked", size, table.size, parked, waiting)
	}
}
