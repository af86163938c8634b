//go:build !purego

package kernels

import "golang.org/x/sys/cpu"

// accelerate puts AVX2 kernels in t, if the processor can run them.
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

	t.setIntegerAvg(Int8, widenInt8AVX2, sumInt32AVX2, absorbSumInt8AVX2, divideInt8AVX2)
	t.setIntegerAvg(Int16, widenInt16AVX2, sumInt32AVX2, absorbSumInt16AVX2, divideInt16AVX2)
	t.setIntegerAvg(Int32, widenInt32AVX2, sumInt64AVX2, absorbSumInt32AVX2, divideInt32AVX2)
	t.setIntegerAvg(Uint8, widenUint8AVX2, sumInt32AVX2, absorbSumUint8AVX2, divideInt8AVX2)
	t.setIntegerAvg(Uint16, widenUint16AVX2, sumInt32AVX2, absorbSumUint16AVX2, divideUint16AVX2)
	t.setIntegerAvg(Uint32, widenUint32AVX2, sumInt64AVX2, absorbSumUint32AVX2, divideInt32AVX2)
	t.setIntegerAvg(Int64, widenInt64AVX2, sumInt128AVX2, absorbSumInt64AVX2, divideInt64AVX2)
	t.setIntegerAvg(Uint64, widenUint64AVX2, sumInt128AVX2, absorbSumUint64AVX2, divideInt64AVX2)

	t.setFloat(Float32, sumFloat32AVX2, prodFloat32AVX2, divideFloat32AVX2)
	t.setFloat(Float64, sumFloat64AVX2, prodFloat64AVX2, divideFloat64AVX2)
	t.setFloat(Complex64, sumFloat32AVX2, prodComplex64AVX2, divideFloat32AVX2)
	t.setFloat(Complex128, sumFloat64AVX2, prodComplex128AVX2, divideFloat64AVX2)

	t.setHalf(Float16, halfKernels{
		widen: widenFloat16AVX2, absorbSum: absorbSumFloat16AVX2, absorbProd: absorbProdFloat16AVX2,
		pairSum: sumFloat16AVX2, pairProd: prodFloat16AVX2, round: roundFloat16AVX2, divide: divideFloat16AVX2,
	})
	t.setHalf(BFloat16, halfKernels{
		widen: widenBFloat16AVX2, absorbSum: absorbSumBFloat16AVX2, absorbProd: absorbProdBFloat16AVX2,
		pairSum: sumBFloat16AVX2, pairProd: prodBFloat16AVX2, round: roundBFloat16AVX2, divide: divideBFloat16AVX2,
	})

	t.fuseSums(Int8, sumAllInt8AVX2, avgAllInt8AVX2, meanInt8AVX2)
	t.fuseSums(Int16, sumAllInt16AVX2, avgAllInt16AVX2, meanInt16AVX2)
	t.fuseSums(Int32, sumAllInt32AVX2, avgAllInt32AVX2, meanInt32AVX2)
	t.fuseSums(Int64, sumAllInt64AVX2, avgAllInt64AVX2, meanInt64AVX2)
	t.fuseSums(Uint8, sumAllInt8AVX2, avgAllUint8AVX2, meanUint8AVX2)
	t.fuseSums(Uint16, sumAllInt16AVX2, avgAllUint16AVX2, meanUint16AVX2)
	t.fuseSums(Uint32, sumAllInt32AVX2, avgAllUint32AVX2, meanUint32AVX2)
	t.fuseSums(Uint64, sumAllInt64AVX2, avgAllUint64AVX2, meanUint64AVX2)
	t.fuseSums(Float16, sumAllFloat16AVX2, avgAllFloat16AVX2, meanFloat16AVX2)
	t.fuseSums(BFloat16, sumAllBFloat16AVX2, avgAllBFloat16AVX2, meanBFloat16AVX2)
	t.fuseSums(Float32, sumAllFloat32AVX2, avgAllFloat32AVX2, meanFloat32AVX2)
	t.fuseSums(Float64, sumAllFloat64AVX2, avgAllFloat64AVX2, meanFloat64AVX2)
	t.fuseSums(Complex64, sumAllFloat32AVX2, avgAllFloat32AVX2, meanFloat32AVX2)
	t.fuseSums(Complex128, sumAllFloat64AVX2, avgAllFloat64AVX2, meanFloat64AVX2)

	t.fuseOrder(Float16, minAllFloat16AVX2, maxAllFloat16AVX2)
	t.fuseOrder(BFloat16, minAllBFloat16AVX2, maxAllBFloat16AVX2)
	t.fuseOrder(Float32, minAllFloat32AVX2, maxAllFloat32AVX2)
	t.fuseOrder(Float64, minAllFloat64AVX2, maxAllFloat64AVX2)
	return t
}

// fuseSums adds shortcuts to the sum and the average of typ, once both are set.
func (t *table) fuseSums(typ Type, sumAll, avgAll fusedKernel, mean binaryKernel) {
	t[typ][Sum].setFused(sumAll, sumAll)
	t[typ][Avg].setFused(sumAll, avgAll)
	t[typ][Avg].mean = mean
}

func (t *table) fuseOrder(typ Type, least, greatest fusedKernel) {
	t[typ][Min].setFused(least, least)
	t[typ][Max].setFused(greatest, greatest)
}

// setFused takes kernels that store elements, which a wider partial is not.
func (r *Reduction) setFused(combine, finish fusedKernel) {
	r.finishAll = finish
	if !r.widens() {
		r.combineAll = combine
	}
}
