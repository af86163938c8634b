//go:build !purego

package kernels

// accelerate puts NEON kernels in t, which every arm64 processor can run.
// Integers, bools, complex products and the order of 16-bit floats stay in Go.
func accelerate(t *table) *table {
	t.setOrder(Float32, minFloat32NEON, maxFloat32NEON)
	t.setOrder(Float64, minFloat64NEON, maxFloat64NEON)

	t.setFloat(Float32, sumFloat32NEON, prodFloat32NEON, divideFloat32NEON)
	t.setFloat(Float64, sumFloat64NEON, prodFloat64NEON, divideFloat64NEON)
	t.setFloat(Complex64, sumFloat32NEON, prodComplex[float32], divideFloat32NEON)
	t.setFloat(Complex128, sumFloat64NEON, prodComplex[float64], divideFloat64NEON)

	t.setHalf(Float16, halfKernels{
		widen: widenFloat16NEON, absorbSum: absorbSumFloat16NEON, absorbProd: absorbProdFloat16NEON,
		pairSum: sumFloat16NEON, pairProd: prodFloat16NEON, round: roundFloat16NEON, divide: divideFloat16NEON,
	})
	t.setHalf(BFloat16, halfKernels{
		widen: widenBFloat16NEON, absorbSum: absorbSumBFloat16NEON, absorbProd: absorbProdBFloat16NEON,
		pairSum: sumBFloat16NEON, pairProd: prodBFloat16NEON, round: roundBFloat16NEON, divide: divideBFloat16NEON,
	})
	return t
}
