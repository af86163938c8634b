package kernels

import (
	"math"
	"math/rand/v2"
	"testing"
)

var halfFormats = []struct {
	typ  Type
	from func(float32) uint16
	to   func(uint16) float32
}{{Float16, Float16From, Float16To}, {BFloat16, BFloat16From, BFloat16To}}

func allHalves() (data []byte) {
	for h := range uint64(1 << 16) {
		data = appendWord(data, Float16, h)
	}
	return data
}

func TestWideningEveryHalf(t *testing.T) {
	halves := allHalves()
	for _, f := range halfFormats {
		var want, scalar []byte
		for h := range 1 << 16 {
			want = appendWord(want, Float32, encodeFloat(Float32, decodeFloat(f.typ, halves[2*h:])))
			scalar = appendWord(scalar, Float32, uint64(math.Float32bits(f.to(uint16(h)))))
		}
		for name, got := range map[string][]byte{"scalar": scalar, "kernel": subjects(f.typ, Sum)[1].combined(halves)} {
			if diff := mismatch(Float32, got, want); diff != "" {
				t.Errorf("%s %v: %s", name, f.typ, diff)
			}
		}
	}
}

func TestRoundingAroundEveryHalf(t *testing.T) {
	for _, f := range halfFormats {
		var floats, want, scalar []byte
		add := func(centre float32) {
			for offset := range uint32(3) {
				bits := math.Float32bits(centre) + offset - 1
				x := math.Float32frombits(bits)
				floats = appendWord(floats, Float32, uint64(bits))
				want = appendWord(want, f.typ, encodeFloat(f.typ, float64(x)))
				scalar = appendWord(scalar, f.typ, uint64(f.from(x)))
			}
		}
		for h := range 1 << 16 {
			// The gap below serves for the tie between the largest half and infinity.
			below, x, above := f.to(uint16(h-1)), f.to(uint16(h)), f.to(uint16(h+1))
			if math.IsInf(float64(above), 0) {
				add(x + (x-below)/2)
			}
			add(x)
			add(x + (above-x)/2)
		}
		kernel := make([]byte, len(want))
		builtin[f.typ][Sum].Finish(kernel, []Operand{{Data: floats, Partial: true}}, 1, &scratch)
		for name, got := range map[string][]byte{"scalar": scalar, "kernel": kernel} {
			if diff := mismatch(f.typ, got, want); diff != "" {
				t.Errorf("%s %v: %s", name, f.typ, diff)
			}
		}
	}
}

func TestReducingEveryHalf(t *testing.T) {
	halves, rng := allHalves(), rand.New(rand.NewPCG(3, 4))
	for _, f := range halfFormats {
		others := randomElements(rng, f.typ, 1<<16)
		for op := Sum; op <= Avg; op++ {
			checkAgainstReference(t, f.typ, op, 3, halves, others)
		}
		checkAgainstReference(t, f.typ, Avg, 2, halves, others)
	}
}
