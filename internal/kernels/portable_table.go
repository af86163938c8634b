package kernels

// portableTable returns every built-in reduction in pure Go.
func portableTable() *table {
	t := new(table)
	t.setBool(andBool, orBool, xorBool)
	t.setBitwise(andBits, orBits, xorBits)

	setPortableIntegers[int8, uint8](t, Int8, Uint8)
	setPortableIntegers[int16, uint16](t, Int16, Uint16)
	setPortableIntegers[int32, uint32](t, Int32, Uint32)
	setPortableIntegers[int64, uint64](t, Int64, Uint64)

	setPortableAvg[int8, int32](t, Int8)
	setPortableAvg[int16, int32](t, Int16)
	setPortableAvg[int32, int64](t, Int32)
	setPortableAvg[uint8, uint32](t, Uint8)
	setPortableAvg[uint16, uint32](t, Uint16)
	setPortableAvg[uint32, uint64](t, Uint32)
	t.setIntegerAvg(Int64, widen128[int64], sum128, absorb128[int64], divide128[int64])
	t.setIntegerAvg(Uint64, widen128[uint64], sum128, absorb128[uint64], divide128[uint64])

	setPortableFloats[float32](t, Float32, Complex64)
	setPortableFloats[float64](t, Float64, Complex128)

	t.setOrder(Float16, pickHalf(float16Inf, false), pickHalf(float16Inf, true))
	t.setHalf(Float16, halfKernels{
		widen: widenFloat16, absorbSum: absorbSumFloat16, absorbProd: absorbProdFloat16,
		round: roundFloat16, divide: divideFloat16,
	})
	t.setOrder(BFloat16, pickHalf(bfloat16Inf, false), pickHalf(bfloat16Inf, true))
	t.setHalf(BFloat16, halfKernels{
		widen: widenBFloat16, absorbSum: absorbSumBFloat16, absorbProd: absorbProdBFloat16,
		round: roundBFloat16, divide: divideBFloat16,
	})
	return t
}

func setPortableIntegers[S, U integer](t *table, signed, unsigned Type) {
	t.setWrapping(signed, unsigned, sum[U, U], prod[U])
	t.setOrder(signed, least[S], greatest[S])
	t.setOrder(unsigned, least[U], greatest[U])
}

func setPortableAvg[E, P integer](t *table, typ Type) {
	t.setIntegerAvg(typ, widen[P, E], sum[P, P], sum[P, E], divide[E, P])
}

// setPortableFloats sets a float type and the complex type made of two of it.
func setPortableFloats[F float](t *table, scalar, paired Type) {
	t.setOrder(scalar, least[F], greatest[F])
	t.setFloat(scalar, sum[F, F], prod[F], divide[F, F])
	t.setFloat(paired, sum[F, F], prodComplex[F], divide[F, F])
}
