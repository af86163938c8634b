package devicetest

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/muster/muster/internal/kernels"
)

// A lane is one number of a value: the value itself, or half of a complex one.
type lane struct {
	size int
	// fraction is the number of bits after a float's point, and zero for an integer.
	fraction int
}

func laneOf(t kernels.Type) lane {
	switch t {
	case kernels.Float16:
		return lane{2, 10}
	case kernels.BFloat16:
		return lane{2, 7}
	case kernels.Float32, kernels.Complex64:
		return lane{4, 23}
	case kernels.Float64, kernels.Complex128:
		return lane{8, 52}
	}
	return lane{size: t.Size()}
}

func (l lane) sign() uint64     { return 1 << (8*l.size - 1) }
func (l lane) unit() uint64     { return 1 << l.fraction }
func (l lane) infinity() uint64 { return l.sign() - l.unit() }
func (l lane) one() uint64      { return l.infinity() >> 1 &^ (l.unit() - 1) }

func (l lane) append(to []byte, bits uint64) []byte {
	return append(to, binary.LittleEndian.AppendUint64(nil, bits)[:l.size]...)
}

func (l lane) isNaN(value []byte) bool {
	var bits [8]byte
	copy(bits[:], value)
	return l.fraction > 0 && binary.LittleEndian.Uint64(bits[:])&^l.sign() > l.infinity()
}

// edges returns the values at which arithmetic overflows, underflows, ties or changes its rules.
func (l lane) edges() []uint64 {
	if l.fraction == 0 {
		return []uint64{0, 1, 2, 3, l.sign() - 1, l.sign(), l.sign() + 1, math.MaxUint64 - 1, math.MaxUint64}
	}
	halfStep := l.one() - uint64(l.fraction+1)*l.unit()
	var edges []uint64
	for _, magnitude := range []uint64{
		0, 1, 3, l.unit() - 1, l.unit(), halfStep, l.one() - l.unit(), l.one() - 1, l.one(), l.one() + 1,
		l.infinity() - 1, l.infinity(), l.infinity() + 1, l.sign() - 1,
	} {
		edges = append(edges, magnitude, magnitude|l.sign())
	}
	return edges
}

// firstDifference returns the offset of the first lane that differs, NaN payloads aside, or -1.
func (l lane) firstDifference(got, want []byte) int {
	for at := 0; at < len(want); at += l.size {
		g, w := got[at:at+l.size], want[at:at+l.size]
		if !bytes.Equal(g, w) && (!l.isNaN(g) || !l.isNaN(w)) {
			return at
		}
	}
	return -1
}

// elements returns count random elements. Most floats are near one, since
// sums of floats far apart never round, and long products would all overflow.
func (f *fixture) elements(t kernels.Type, count int) []byte {
	l := laneOf(t)
	edges := l.edges()
	values := make([]byte, 0, count*t.Size())
	for len(values) < count*t.Size() {
		bits := f.dice.Uint64()
		switch draw := f.dice.IntN(64); {
		case t == kernels.Bool && draw%2 == 0:
			bits = 0
		case draw == 0:
			bits = edges[f.dice.IntN(len(edges))]
		case l.fraction > 0 && draw > 2:
			bits = (bits & l.sign()) | (l.one() - 2*l.unit() + bits%(4*l.unit()))
		}
		values = l.append(values, bits)
	}
	return values
}
