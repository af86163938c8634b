package control

import (
	"encoding/binary"
	"strconv"
)

// A stem begins the name of each store key of one call. It includes the length
// of the call's key, so that "a/1" cannot collide with rank 1's part of "a".
type stem string

func stemOf(key string) stem { return stem("control/" + strconv.Itoa(len(key)) + ":" + key + "/") }

// root is claimed by the call's root.
func (s stem) root() string { return string(s) + "root" }

// part holds a value from or for one rank.
func (s stem) part(rank int) string { return string(s) + strconv.Itoa(rank) }

// done exists once the rank has no more use for the call's keys.
func (s stem) done(rank int) string { return string(s) + "done" + strconv.Itoa(rank) }

type kind byte

const (
	barrier kind = iota
	broadcast
	gather
	scatter
	allGather
	allSum
)

var kindNames = [...]string{"barrier", "broadcast", "gather", "scatter", "all-gather", "all-sum"}

func (k kind) String() string { return kindNames[k] }

// An entry is the value of a root or part key. The kind is here and not in the key, so that ranks
// which disagree on it find out. Its header also keeps an empty payload from looking unclaimed.
type entry struct {
	kind    kind
	author  int
	payload []byte
}

const headerSize = 5

func (e entry) encode() []byte {
	encoded := append(make([]byte, 0, headerSize+len(e.payload)), byte(e.kind))
	return append(binary.LittleEndian.AppendUint32(encoded, uint32(e.author)), e.payload...)
}

func decodeEntry(encoded []byte) (e entry, ok bool) {
	if len(encoded) < headerSize || int(encoded[0]) >= len(kindNames) {
		return entry{}, false
	}
	return entry{kind(encoded[0]), int(binary.LittleEndian.Uint32(encoded[1:])), encoded[headerSize:]}, true
}
