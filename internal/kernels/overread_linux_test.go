package kernels

import (
	"math/rand/v2"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// Guard bytes cannot show a stray read, which at the end of a peer's mapping
// would be a crash. Here operands are read-only and end at an unreadable page.
func TestNoReadPastTheEnd(t *testing.T) {
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 2*page, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	if err := unix.Mprotect(memory[page:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	eachPair(t, func(_ *testing.T, typ Type, op Op, _ *rand.Rand) {
		r, dst := builtin[typ][op], make([]byte, page)
		for count := range 131 {
			e := Operand{Data: memory[page-count*typ.Size() : page]}
			p := Operand{Data: memory[page-count*r.PartialSize() : page], Partial: true}
			for _, operands := range [][]Operand{{e}, {e, e}, {p, e}, {p, p}, {e, e, e}} {
				r.Finish(dst[:len(e.Data)], operands, 2, &scratch)
			}
		}
	})
}
