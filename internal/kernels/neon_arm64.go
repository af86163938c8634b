//go:build !purego

package kernels

//go:noescape
func sumFloat32NEON(dst, a, b []byte)

//go:noescape
func prodFloat32NEON(dst, a, b []byte)

//go:noescape
func minFloat32NEON(dst, a, b []byte)

//go:noescape
func maxFloat32NEON(dst, a, b []byte)

//go:noescape
func divideFloat32NEON(dst, src []byte, ranks int)

//go:noescape
func sumFloat64NEON(dst, a, b []byte)

//go:noescape
func prodFloat64NEON(dst, a, b []byte)

//go:noescape
func minFloat64NEON(dst, a, b []byte)

//go:noescape
func maxFloat64NEON(dst, a, b []byte)

//go:noescape
func divideFloat64NEON(dst, src []byte, ranks int)

//go:noescape
func widenFloat16NEON(dst, src []byte)

//go:noescape
func absorbSumFloat16NEON(dst, a, b []byte)

//go:noescape
func absorbProdFloat16NEON(dst, a, b []byte)

//go:noescape
func sumFloat16NEON(dst, a, b []byte)

//go:noescape
func prodFloat16NEON(dst, a, b []byte)

//go:noescape
func roundFloat16NEON(dst, src []byte, ranks int)

//go:noescape
func divideFloat16NEON(dst, src []byte, ranks int)

//go:noescape
func widenBFloat16NEON(dst, src []byte)

//go:noescape
func absorbSumBFloat16NEON(dst, a, b []byte)

//go:noescape
func absorbProdBFloat16NEON(dst, a, b []byte)

//go:noescape
func sumBFloat16NEON(dst, a, b []byte)

//go:noescape
func prodBFloat16NEON(dst, a, b []byte)

//go:noescape
func roundBFloat16NEON(dst, src []byte, ranks int)

//go:noescape
func divideBFloat16NEON(dst, src []byte, ranks int)
