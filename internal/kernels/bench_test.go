package kernels

import (
	"bytes"
	"fmt"
	"testing"
)

// Every rate counts the bytes of one operand, so a reduction compares directly
// with a copy, although it reads more.

var benchSizes = []int{4, 64, 4 << 10, 512 << 10}

// benchInput is a normal number in every float type: subnormals can be slow.
func benchInput(size int) []byte { return bytes.Repeat([]byte{0x3c}, size) }

func BenchmarkCopy(b *testing.B) {
	for _, size := range benchSizes {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			dst, src := benchInput(size), benchInput(size)
			b.SetBytes(int64(size))
			for b.Loop() {
				copy(dst, src)
			}
		})
	}
}

func benchFinish(b *testing.B, name string, s subject, size, count int) {
	b.Run(name+"/"+s.name, func(b *testing.B) {
		dst, operands := benchInput(size), make([]Operand, count)
		for i := range operands {
			operands[i].Data = benchInput(size)
		}
		b.SetBytes(int64(size))
		for b.Loop() {
			s.Finish(dst, operands, count, &scratch)
		}
	})
}

func BenchmarkFloat32Sum(b *testing.B) {
	for _, count := range []int{2, 4} {
		for _, size := range benchSizes {
			for _, s := range subjects(Float32, Sum) {
				benchFinish(b, fmt.Sprint(count, "x", size), s, size, count)
			}
		}
	}
}

func BenchmarkTwoOperands64KiB(b *testing.B) {
	for _, typ := range []Type{Int8, Int32, Int64, Float16, BFloat16, Float32, Float64} {
		for _, op := range []Op{Sum, Max, Avg} {
			for _, s := range subjects(typ, op) {
				benchFinish(b, fmt.Sprint(typ, "/", op), s, 64<<10, 2)
			}
		}
	}
}
