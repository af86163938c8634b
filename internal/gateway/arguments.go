package gateway

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/kernels"
	"github.com/muster/muster/internal/parcel"
	"github.com/muster/muster/messages"
)

var operations = map[messages.Operation]algorithms.Operation{
	messages.Operation_BARRIER:         algorithms.Barrier,
	messages.Operation_BROADCAST:       algorithms.Broadcast,
	messages.Operation_BROADCAST_BYTES: algorithms.Broadcast,
	messages.Operation_ALL_REDUCE:      algorithms.AllReduce,
	messages.Operation_REDUCE:          algorithms.Reduce,
	messages.Operation_REDUCE_SCATTER:  algorithms.ReduceScatter,
	messages.Operation_SCAN:            algorithms.Scan,
	messages.Operation_EXCLUSIVE_SCAN:  algorithms.ExclusiveScan,
	messages.Operation_GATHER:          algorithms.Gather,
	messages.Operation_GATHER_V:        algorithms.Gather,
	messages.Operation_ALL_GATHER:      algorithms.AllGather,
	messages.Operation_ALL_GATHER_V:    algorithms.AllGather,
	messages.Operation_SCATTER:         algorithms.Scatter,
	messages.Operation_ALL_TO_ALL:      algorithms.AllToAll,
	messages.Operation_SEND:            algorithms.Transfer,
	messages.Operation_RECV:            algorithms.Transfer,
}

// unknownLength is the length of a result that the ranks have to find out.
const unknownLength = -1

// arguments turns a request into a call, and returns how many bytes of result this rank
// needs. It checks only what the group cannot: the group validates the rest, as for any caller.
func arguments(m *messages.CollectiveRequest, data []byte, rank, size int) (a actors.Arguments, result int) {
	op, known := operations[m.Operation]
	a = actors.Arguments{
		// A call of no known kind still takes its place among the ordered ones.
		Op: cmp.Or(op, algorithms.Barrier), Type: kernels.Uint8, Src: data, Peer: int(m.Peer), Tag: int(m.Tag),
		Counts: ints(m.Counts), RecvCounts: ints(m.RecvCounts), Uneven: op.Valid() && op.Shared() && len(m.Counts)+len(m.RecvCounts) > 0,
		Receiving: m.Operation == messages.Operation_RECV,
		Options:   actors.Options{Name: m.Name, Algorithm: m.Algorithm, Reproducible: m.Reproducible, MaxBytes: int(min(m.MaxBytes, parcel.MaxData))},
	}
	if m.Type != 0 && a.Op != algorithms.Barrier && m.Operation != messages.Operation_BROADCAST_BYTES {
		a.Type = kernels.Type(min(uint32(m.Type), 255)) // The two are numbered alike.
	}
	if a.Op.Reduces() {
		a.Reduction = kernels.Op(min(uint32(m.Reduction), 255))
	}
	if a.Op.Rooted() {
		a.Root = int(m.Root)
	}
	switch elemSize := a.Type.Size(); {
	case m.Refusal != "":
		a.Refusal = fmt.Errorf("its client refused the call: %.500q", m.Refusal)
	case !known:
		a.Refusal = fmt.Errorf("the request's operation is %v", m.Operation)
	case elemSize == 0:
		a.Refusal = fmt.Errorf("the request's type is %v", m.Type)
	case a.Op.Reduces() && (m.Type == 0 || m.Reduction == 0):
		a.Refusal = fmt.Errorf("%v needs a type and a reduction", m.Operation)
	case len(data)%elemSize != 0:
		a.Refusal = fmt.Errorf("data has %d bytes, which is no whole number of %v", len(data), a.Type)
	case len(data) > 0 && a.Op == algorithms.Barrier:
		a.Refusal = fmt.Errorf("%v takes no data", m.Operation)
	case len(m.Counts)+len(m.RecvCounts) > 0 && !a.Uneven:
		a.Refusal = fmt.Errorf("%v takes no counts", m.Operation)
	case m.Timeout != nil && (m.Timeout.CheckValid() != nil || m.Timeout.AsDuration() < 0):
		a.Refusal = fmt.Errorf("the timeout is %v", m.Timeout.AsDuration())
	case findsLengths(m):
		return a, unknownLength
	default:
		count := resultCount(m, &a, len(data)/elemSize, rank, size)
		if count >= 0 && count <= parcel.MaxData/elemSize {
			return a, count * elemSize
		}
		a.Refusal = fmt.Errorf("the result would have %d elements, and the limit is %d bytes", count, parcel.MaxData)
	}
	return a, 0
}

func findsLengths(m *messages.CollectiveRequest) bool {
	gathers := m.Operation == messages.Operation_GATHER_V || m.Operation == messages.Operation_ALL_GATHER_V
	return m.Operation == messages.Operation_BROADCAST_BYTES || gathers && len(m.Counts) == 0
}

// resultCount returns the elements of a rank's result, given those of its input.
// Which buffer holds how many shares is for the table of operations to say.
func resultCount(m *messages.CollectiveRequest, a *actors.Arguments, given, rank, size int) int {
	var in algorithms.Shares
	switch {
	case a.Receiving:
		return cmp.Or(int(m.Count), given)
	case a.Op == algorithms.Transfer || !a.Op.Writes(rank, a.Root):
		return 0
	case a.Uneven:
		if in.Counts = a.Counts; a.Op == algorithms.AllToAll {
			in.Counts = a.RecvCounts
		}
		if len(in.Counts) != size || slices.Min(in.Counts) < 0 {
			return 0
		}
		if most := slices.Max(in.Counts); most > parcel.MaxData {
			return most
		}
	case !a.Op.Reads(rank, a.Root):
		in.Each = cmp.Or(int(m.Count), given)
	default:
		sharesGiven, _ := a.Op.Lengths(rank, size, algorithms.Shares{Each: 1}, in)
		in.Each = given / sharesGiven
	}
	_, count := a.Op.Lengths(rank, size, in, in)
	return count
}

func ints(values []int64) (all []int) {
	for _, v := range values {
		all = append(all, int(v))
	}
	return all
}

func convert[T int32 | int64](values []int) (all []T) {
	for _, v := range values {
		all = append(all, T(v))
	}
	return all
}
