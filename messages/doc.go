// Package messages holds the protobuf form of everything that members send each
// other, and a codec that frames a payload without copying it.
package messages

//go:generate go tool -modfile=../tools/buf.mod buf generate
