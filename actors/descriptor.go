package actors

import (
	"cmp"
	"fmt"
	"math/bits"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/kernels"
	"github.com/muster/muster/messages"
)

// countsShown is how many of a call's counts an error can list.
const countsShown = 32

// descriptor is what the ranks of a call must agree on. The view and the sequence
// number are in each frame's address, and the hash of the rest rides beside them.
type descriptor struct {
	op           algorithms.Operation
	label        string // what the user called, if that is not op
	typ          kernels.Type
	reduction    kernels.Op
	custom       *Custom
	root, count  int
	counts       []int // the first few
	countsDigest uint64
	plan         *plan // nil for a call that was refused
}

// mix is one round of a multiply-and-fold hash. It guards against mistakes, not
// attackers: those are kept out by the links.
func mix(h, v uint64) uint64 {
	hi, lo := bits.Mul64(h^0x9e3779b97f4a7c15, v^0xd1b54a32d192ed03)
	return hi ^ lo
}

func hashText(text string) (h uint64) {
	for i := range len(text) {
		h = mix(h, uint64(text[i]))
	}
	return h
}

func (d *descriptor) setCounts(counts []int) {
	d.counts = append(d.counts[:0], counts[:min(len(counts), countsShown)]...)
	for _, count := range counts {
		d.countsDigest = mix(d.countsDigest, uint64(count))
	}
}

func (d *descriptor) hash() uint64 {
	h := mix(d.plan.digest^d.countsDigest, uint64(d.op)|uint64(d.typ)<<8|uint64(d.reduction)<<16|uint64(d.root)<<24)
	if d.label != "" {
		h = mix(h, hashText(d.label))
	}
	if d.custom != nil {
		h = mix(h, hashText(d.custom.Name))
	}
	return mix(h, uint64(d.count))
}

func (d *descriptor) operation() string { return cmp.Or(d.label, d.op.String()) }

func (d *descriptor) message() *messages.Descriptor {
	m := &messages.Descriptor{
		Operation: d.operation(), Type: d.typ.String(), Reduction: d.reduction.String(),
		Root: int32(d.root), Count: int64(d.count), Counts: "equal",
	}
	switch {
	case d.count == unknown:
		m.Counts = "unknown"
	case len(d.counts) == countsShown:
		m.Counts = fmt.Sprintf("%v... (hash %x)", d.counts, d.countsDigest)
	case len(d.counts) > 0:
		m.Counts = fmt.Sprint(d.counts)
	}
	if d.custom != nil {
		m.Reduction = fmt.Sprintf("%.64q", d.custom.Name)
	}
	if d.plan != nil {
		proto.Merge(m, d.plan.fields)
	}
	return m
}

func (d *descriptor) summary() string {
	m := d.message()
	return fmt.Sprintf("type %s, reduction %s, root %d, count %d, counts %s, algorithm %s", m.Type, m.Reduction, m.Root, m.Count, m.Counts, m.Algorithm)
}
