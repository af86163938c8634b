//go:build !purego

package kernels

import "golang.org/x/sys/cpu"

// accelerate puts AVX2 kernels in t, if the processor can run them. Integer
// division, 128-bit sums and complex products stay in Go.
func accelerate(t *table) *table {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasF16C {
		return t
	}
	t.setBool(andBoolAVX2, orBoolAVX2, xorBoolAVX2)
	t.setBitwise(andBitsAVX2, orBitsAVX2, xorBitsAVX2)

	t.setWrapping(Int8, Uint8, sumInt8AVX2, prodInt8AVX2)
	t.setWrapping(Int16, Uint16, sumInt16AVX2, prodInt16AVX2)
	t.setWrapping(Int32, Uint32, sumInt32AVX2, prodInt32AVX2)
	t.setWrapping(Int64, Uint64, sumInt64AVX2, prodInt64AVX2)

	t.setOrder(Int8, minInt8AVX2, maxInt8AVX2)
	t.setOrder(Int16, minInt16AVX2, maxInt16AVX2)
	t.setOrder(Int32, minInt32AVX2, maxInt32AVX2)
	t.setOrder(Int64, minInt64AVX2, maxInt64AVX2)
	t.setOrder(Uint8, minUint8AVX2, maxUint8AVX2)
	t.setOrder(Uint16, minUint16AVX2, maxUint16AVX2)
	t.setOrder(Uint32, minUint32AVX2, maxUint32AVX2)
	t.setOrder(Uint64, minUint64AVX2, maxUint64AVX2)
	t.setOrder(Float16, minFloat16AVX2, maxFloat16AVX2)
	t.setOrder(BFloat16, minBFloat16AVX2, maxBFloat16AVX2)
	t.setOrder(Float32, minFloat32AVX2, maxFloat32AVX2)
	t.setOrder(Float64, minFloat64AVX2, maxFloat64AVX2)

	t.setIntegerAvg(Int8, widenInt8AVX2, sumInt32AVX2, absorbSumInt8AVX2, divide[int8, int32])
	t.setIntegerAvg(Int16, widenInt16AVX2, sumInt32AVX2, absorbSumInt16AVX2, divide[int16, int32])
	t.setIntegerAvg(Int32, widenInt32AVX2, sumInt64AVX2, absorbSumInt32AVX2, divide[int32, int64])
	t.setIntegerAvg(Uint8, widenUint8AVX2, sumInt32AVX2, absorbSumUint8AVX2, divide[uint8, uint32])
	t.setIntegerAvg(Uint16, widenUint16AVX2, sumInt32AVX2, absorbSumUint16AVX2, divide[uint16, uint32])
	t.setIntegerAvg(Uint32, widenUint32AVX2, sumInt64AVX2, absorbSumUint32AVX2, divide[uint32, uint64])

	t.setFloat(Float32, sumFloat32AVX2, prodFloat32AVX2, divideFloat32AVX2)
	t.setFloat(Float64, sumFloat64AVX2, prodFloat64AVX2, divideFloat64AVX2)
	t.setFloat(Complex64, sumFloat32AVX2, prodComplex[float32], divideFloat32AVX2)
	t.setFloat(Complex128, sumFloat64AVX2, prodComplex[float64], divideFloat64AVX2)

	t.setHalf(Float16, halfKernels{
		widen: widenFloat16AVX2, absorbSum: absorbSumFloat16AVX2, absorbProd: absorbProdFloat16AVX2,
		pairSum: sumFloat16AVX2, pairProd: prodFloat16AVX2, round: roundFloat16AVX2, divide: divideFloat16AVX2,
	})
	t.setHalf(BFloat16, halfKernels{
		widen: widenBFloat16AVX2, absorbSum: absorbSumBFloat16AVX2, absorbProd: absorbProdBFloat16AVX2,
		pairSum: sumBFloat16AVX2, pairProd: prodBFloat16AVX2, round: roundBFloat16AVX2, divide: divideBFloat16AVX2,
	})
	return t
}
