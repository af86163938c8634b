package kv

import (
	"bytes"
	"maps"
	"slices"

	"github.com/muster/muster/messages"
)

// maxPartSize has room for the largest entry.
const maxPartSize = 20 << 20

// Handover returns the contents in key order, as one or more parts of at most 20 MiB, and keeps them.
// The parts share their values with the table: no later request changes those bytes, and nor may the caller.
func (t *Table) Handover() []*messages.StoreHandover {
	var parts []*messages.StoreHandover
	part, partSize := &messages.StoreHandover{}, 0
	for _, key := range slices.Sorted(maps.Keys(t.values)) {
		value := t.values[key]
		size := entrySize(len(key), len(value))
		if partSize+size > maxPartSize {
			parts = append(parts, part)
			part, partSize = &messages.StoreHandover{}, 0
		}
		part.Keys = append(part.Keys, []byte(key))
		part.Values = append(part.Values, slices.Clip(value))
		partSize += size
	}
	part.Last = true
	return append(parts, part)
}

// Take copies in one part of another table's Handover. It wakes nobody, so hold requests back
// until the last part. Entries past the limits, which no Handover yields, are left out.
func (t *Table) Take(part *messages.StoreHandover) {
	keys, values := part.GetKeys(), part.GetValues()
	for i := range min(len(keys), len(values)) {
		if len(keys[i]) <= MaxKeySize && len(values[i]) <= MaxValueSize {
			_ = t.putIfRoom(keys[i], bytes.Clone(values[i]))
		}
	}
}
