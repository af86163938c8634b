package muster

import (
	"reflect"
	"unsafe"

	"github.com/muster/muster/internal/kernels"
)

// Element is a type that calls can carry. An int or uint is one of 64 bits.
type Element interface {
	~bool | ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Float16 is the bit pattern of an IEEE 754 half-precision number.
type Float16 uint16

// BFloat16 is the upper half of the bit pattern of a float32.
type BFloat16 uint16

// NewFloat16 rounds f to the nearest Float16, ties to even.
func NewFloat16(f float32) Float16 { return Float16(kernels.Float16From(f)) }

// NewBFloat16 rounds f to the nearest BFloat16, ties to even.
func NewBFloat16(f float32) BFloat16 { return BFloat16(kernels.BFloat16From(f)) }

// Float32 converts exactly.
func (h Float16) Float32() float32 { return kernels.Float16To(uint16(h)) }

// Float32 converts exactly.
func (h BFloat16) Float32() float32 { return kernels.BFloat16To(uint16(h)) }

// Muster needs 64-bit lengths, so this fails to compile where int is narrower.
const _ int = 1 << 32

var typeOfKind = [...]kernels.Type{
	reflect.Bool: kernels.Bool,
	reflect.Int:  kernels.Int64, reflect.Int8: kernels.Int8, reflect.Int16: kernels.Int16,
	reflect.Int32: kernels.Int32, reflect.Int64: kernels.Int64,
	reflect.Uint: kernels.Uint64, reflect.Uint8: kernels.Uint8, reflect.Uint16: kernels.Uint16,
	reflect.Uint32: kernels.Uint32, reflect.Uint64: kernels.Uint64,
	reflect.Float32: kernels.Float32, reflect.Float64: kernels.Float64,
	reflect.Complex64: kernels.Complex64, reflect.Complex128: kernels.Complex128,
}

func typeOf[T Element]() kernels.Type {
	switch any((*T)(nil)).(type) {
	case *Float16:
		return kernels.Float16
	case *BFloat16:
		return kernels.BFloat16
	}
	return typeOfKind[reflect.TypeFor[T]().Kind()]
}

func bytesOf[T Element](s []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(element)))
}

func elementsOf[T Element](b []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(element)))
}
