package kernels

import "strings"

// table holds a reduction for each pair of type and operator with a meaning.
type table [typeLimit][opLimit]*Reduction

var builtin = accelerate(portableTable())

// operators lists the operators that typ has, for an error message.
func (t *table) operators(typ Type) string {
	var names []string
	for op, r := range t[typ] {
		if r != nil {
			names = append(names, Op(op).String())
		}
	}
	return strings.Join(names, ", ")
}

func (t *table) setPlain(typ Type, op Op, k binaryKernel) {
	t[typ][op] = plain(typ.Size(), k)
}

func (t *table) setOrder(typ Type, least, greatest binaryKernel) {
	t.setPlain(typ, Min, least)
	t.setPlain(typ, Max, greatest)
}

// setWrapping serves both types, since wrapping arithmetic ignores sign.
func (t *table) setWrapping(signed, unsigned Type, sum, prod binaryKernel) {
	for _, typ := range []Type{signed, unsigned} {
		t.setPlain(typ, Sum, sum)
		t.setPlain(typ, Prod, prod)
	}
}

// setBitwise serves every integer type, since these operators ignore width.
func (t *table) setBitwise(and, or, xor binaryKernel) {
	for typ := Int8; typ <= Uint64; typ++ {
		t.setPlain(typ, And, and)
		t.setPlain(typ, Or, or)
		t.setPlain(typ, Xor, xor)
	}
}

func (t *table) setBool(and, or, xor binaryKernel) {
	for op, k := range map[Op]binaryKernel{Sum: or, Max: or, Or: or, Prod: and, Min: and, And: and, Xor: xor} {
		t.setPlain(Bool, op, k)
		// Even a lone operand must come out as 0 or 1.
		t[Bool][op].widen = func(dst, src []byte) { or(dst, src, src) }
	}
}

// setFloat sets the arithmetic of a float or complex type that needs no
// wider partial result.
func (t *table) setFloat(typ Type, sum, prod binaryKernel, divide finishKernel) {
	t.setPlain(typ, Sum, sum)
	t.setPlain(typ, Prod, prod)
	t.set(typ, Avg, Reduction{partialSize: typ.Size(), widen: copyBytes, merge: sum, absorb: sum, finish: divide})
}

// setIntegerAvg leaves 16 spare bits or more in a partial result: enough for
// 65,536 ranks.
func (t *table) setIntegerAvg(typ Type, widen unaryKernel, merge, absorb binaryKernel, divide finishKernel) {
	t.set(typ, Avg, Reduction{partialSize: max(4, 2*typ.Size()), widen: widen, merge: merge, absorb: absorb, finish: divide})
}

// halfKernels is the arithmetic of a 16-bit float, carried out in float32.
type halfKernels struct {
	widen                 unaryKernel
	absorbSum, absorbProd binaryKernel
	pairSum, pairProd     binaryKernel // optional
	round, divide         finishKernel
}

// setHalf takes its merging kernels from float32, which must be set first.
func (t *table) setHalf(typ Type, k halfKernels) {
	sum, prod := t[Float32][Sum].merge, t[Float32][Prod].merge
	t.set(typ, Sum, Reduction{partialSize: 4, widen: k.widen, merge: sum, absorb: k.absorbSum, finish: k.round, pair: k.pairSum})
	t.set(typ, Prod, Reduction{partialSize: 4, widen: k.widen, merge: prod, absorb: k.absorbProd, finish: k.round, pair: k.pairProd})
	t.set(typ, Avg, Reduction{partialSize: 4, widen: k.widen, merge: sum, absorb: k.absorbSum, finish: k.divide})
}

func (t *table) set(typ Type, op Op, r Reduction) {
	r.elemSize = typ.Size()
	t[typ][op] = &r
}
