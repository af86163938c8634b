package cache

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestCopyAgreesWithTheBuiltIn(t *testing.T) {
	src := make([]byte, maxString+page)
	_, _ = rand.NewChaCha8([32]byte{}).Read(src)
	for _, n := range []int{0, 1, minString - 1, minString, minString + 1, 128<<10 + 3, maxString, maxString + 1} {
		for _, shift := range []int{0, 1, 31, line, 100} {
			got, want := make([]byte, n+2*page), make([]byte, n+2*page)
			Copy(got[shift:][:n], src[7:])
			copy(want[shift:][:n], src[7:])
			if !bytes.Equal(got, want) {
				t.Errorf("%d bytes at offset %d differ", n, shift)
			}
		}
	}
}

func BenchmarkCopy(b *testing.B) {
	const size = 128 << 10
	dst, src := make([]byte, size+page), make([]byte, size+page)
	for _, shift := range [][2]int{{0, 0}, {64, 0}, {4, 0}, {100, 0}, {0, 100}, {0, 4}} {
		for name, move := range map[string]func(dst, src []byte){"built-in": func(dst, src []byte) { copy(dst, src) }, "Copy": Copy} {
			b.Run(fmt.Sprint(shift, name), func(b *testing.B) {
				b.SetBytes(size)
				for b.Loop() {
					move(dst[shift[0]:][:size], src[shift[1]:])
				}
			})
		}
	}
}
