package kernels

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"
)

// Every MB/s counts the bytes of one operand, so a reduction compares directly
// with a copy, although it reads more.

var benchSizes = []int{4, 64, 4 << 10, 512 << 10}

// benchInput is a normal number in every float type: subnormals can be slow.
func benchInput(size int) []byte { return bytes.Repeat([]byte{0x3c}, size) }

func benchOperands(count, size int) []Operand {
	operands := make([]Operand, count)
	for i := range operands {
		operands[i].Data = benchInput(size)
	}
	return operands
}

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
		dst, operands := benchInput(size), benchOperands(count, size)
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

// BenchmarkTiny shows the fixed cost of a call.
func BenchmarkTiny(b *testing.B) {
	for _, op := range []Op{Sum, Avg, Max} {
		for _, count := range []int{2, 3, 4, 7} {
			benchFinish(b, fmt.Sprint(op, "/", count), subjects(Float32, op)[1], 64, count)
		}
	}
}

// BenchmarkChunks folds chunks of the engine's usual size. Each operand cycles
// through span bytes, which decides the level of cache that it comes from.
func BenchmarkChunks(b *testing.B) {
	const chunk = 128 << 10
	dst, inputs := benchInput(64<<20), benchOperands(maxFused, 64<<20)
	for _, span := range []int{chunk, 1 << 20, len(dst)} {
		for _, typ := range []Type{BFloat16, Float32} {
			for _, op := range []Op{Sum, Avg} {
				for _, count := range []int{2, 3, 4, 7, maxFused} {
					b.Run(fmt.Sprint(span>>10, "KiB/", typ, "/", op, "/", count), func(b *testing.B) {
						operands := make([]Operand, count)
						b.SetBytes(chunk)
						for at := 0; b.Loop(); at = (at + chunk) % span {
							for i := range operands {
								operands[i].Data = inputs[i].Data[at:][:chunk]
							}
							builtin[typ][op].Finish(dst[at:][:chunk], operands, count, &scratch)
						}
					})
				}
			}
		}
	}
}

// BenchmarkShareOfCopy runs each reduction in turns with copy, on buffers far
// beyond the cache. It compares their traffic, the bytes read and written in a
// second, and reports the median turn. With -benchtime 7x it takes under a minute.
func BenchmarkShareOfCopy(b *testing.B) {
	const size = 128 << 20
	dst, inputs := benchInput(size), benchOperands(7, size)
	run := func(typ Type, op Op, count int) {
		b.Run(fmt.Sprint(count, "/", typ, "/", op), func(b *testing.B) {
			var shares, rates []float64
			for b.Loop() {
				copied := traffic(2*size, func() { copy(dst, inputs[len(inputs)-1].Data) })
				reduced := traffic((count+1)*size, func() { builtin[typ][op].Finish(dst, inputs[:count], count, &scratch) })
				shares, rates = append(shares, reduced/copied), append(rates, reduced)
			}
			b.ReportMetric(100*median(shares), "%copy")
			b.ReportMetric(median(rates)/1e9, "GB/s")
			b.ReportMetric(0, "ns/op")
		})
	}
	for typ := Bool; typ < typeLimit; typ++ {
		for op := Sum; op < opLimit; op++ {
			if builtin[typ][op] != nil {
				run(typ, op, 2)
			}
		}
	}
	for _, count := range []int{4, 7} {
		for _, typ := range []Type{Int8, Int16, Int32, Int64, Float16, BFloat16, Float32, Float64} {
			for _, op := range []Op{Sum, Max, Avg} {
				run(typ, op, count)
			}
		}
	}
}

func traffic(moved int, f func()) float64 {
	start := time.Now()
	f()
	return float64(moved) / time.Since(start).Seconds()
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}
