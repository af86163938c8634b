package kernels

import (
	"fmt"
	"strconv"
	"strings"
)

// Type is an element type. The zero value means none.
type Type uint8

// The element types, stored in the machine's byte order.
const (
	Bool Type = iota + 1
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float16
	BFloat16
	Float32
	Float64
	Complex64
	Complex128

	typeLimit
)

var typeInfo = [typeLimit]struct {
	name string
	size int
}{
	0:          {"none", 0},
	Bool:       {"bool", 1},
	Int8:       {"int8", 1},
	Int16:      {"int16", 2},
	Int32:      {"int32", 4},
	Int64:      {"int64", 8},
	Uint8:      {"uint8", 1},
	Uint16:     {"uint16", 2},
	Uint32:     {"uint32", 4},
	Uint64:     {"uint64", 8},
	Float16:    {"float16", 2},
	BFloat16:   {"bfloat16", 2},
	Float32:    {"float32", 4},
	Float64:    {"float64", 8},
	Complex64:  {"complex64", 8},
	Complex128: {"complex128", 16},
}

// Size returns the bytes in one element, or 0 if t is none or unknown.
func (t Type) Size() int {
	if t >= typeLimit {
		return 0
	}
	return typeInfo[t].size
}

// String returns a name such as "float32", or "type(99)" if t is unknown.
func (t Type) String() string {
	if t >= typeLimit {
		return "type(" + strconv.Itoa(int(t)) + ")"
	}
	return typeInfo[t].name
}

// Op is a built-in reduction operator. The zero value means none.
type Op uint8

// The operators. On bool, Sum and Max mean Or, and Prod and Min mean And.
const (
	Sum Op = iota + 1
	Prod
	Min
	Max
	Avg
	And
	Or
	Xor

	opLimit
)

var opNames = [opLimit]string{"none", "sum", "prod", "min", "max", "avg", "and", "or", "xor"}

// String returns a name such as "sum", or "op(99)" if op is unknown.
func (op Op) String() string {
	if op >= opLimit {
		return "op(" + strconv.Itoa(int(op)) + ")"
	}
	return opNames[op]
}

// ParseType returns the element type of a name, in any letter case.
func ParseType(name string) (Type, error) { return parse("element type", name, typeLimit) }

// ParseOp returns the operator of a name, in any letter case.
func ParseOp(name string) (Op, error) { return parse("reduction", name, opLimit) }

func parse[T interface {
	~uint8
	fmt.Stringer
}](kind, name string, limit T) (T, error) {
	var names []string
	for value := T(1); value < limit; value++ {
		if strings.EqualFold(name, value.String()) {
			return value, nil
		}
		names = append(names, value.String())
	}
	return 0, fmt.Errorf("there is no %s %q; there are %s", kind, name, strings.Join(names, ", "))
}
