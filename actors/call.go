package actors

import (
	"iter"
	"slices"
	"time"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/messages"
)

// callKey names a call on every rank of a group: the n-th of its stream.
type callKey struct{ stream, sequence uint64 }

// record is what is kept of a call once it is over.
type record struct {
	callKey
	descriptor
	name    string
	digest  uint64
	failure *messages.Failure
}

// call is a group's state for one call, from the first that it hears of it. Peers
// may be ahead, so that can be before the request.
type call struct {
	record
	request *Request
	scope   *scope
	job     *job // from the request on
	// lengths is the data of a first stage, and learned is what came of it.
	lengths []byte
	learned []int
	worker  *collective
	offload *offload // nil for host memory
	// early holds packets for a job that has not started.
	early []*env.Packet
	// arrival orders the calls that peers have begun first.
	arrival               uint64
	steps, sent, received int
	// charged is when the call's time was last added to the metrics.
	charged time.Duration
	flowing bool
	// ticks counts the group's ticks since the request.
	ticks int
	// cause is what went wrong, if that was on this rank.
	cause error
	// talk is nil until the ranks say anything about the call.
	talk *talk

	next *call // in its bucket
}

func (c *call) stats() Stats {
	s := Stats{Sequence: c.sequence + 1, Steps: c.steps, BytesSent: c.sent, BytesReceived: c.received, Peer: c.request.Peer, Workspace: c.offload.workspace()}
	if p := c.job.plan; c.plan != nil {
		s.Algorithm, s.ChosenBy, s.Estimate, s.Channels, s.Rails = p.Algorithm.Name, string(p.Source), p.Estimate, p.Channels, p.Rails
	}
	return s
}

// callTable finds calls by key. Consecutive calls fall in different buckets, so a
// look-up is one comparison, and far cheaper than a map's insert and delete.
type callTable struct {
	buckets []*call // a power of two
	count   int
	free    pool.Of[call]
}

func (t *callTable) bucket(key callKey) **call {
	return &t.buckets[(key.stream+key.stream>>32+key.sequence)&uint64(len(t.buckets)-1)]
}

func (t *callTable) find(key callKey) *call {
	c := *t.bucket(key)
	for c != nil && c.callKey != key {
		c = c.next
	}
	return c
}

func (t *callTable) add(key callKey) *call {
	if t.count++; t.count > 2*len(t.buckets) {
		calls := slices.Collect(t.all())
		t.buckets = make([]*call, 4*len(t.buckets))
		for _, c := range calls {
			t.link(c)
		}
	}
	c := t.free.Get()
	c.callKey = key
	t.link(c)
	return c
}

func (t *callTable) link(c *call) {
	bucket := t.bucket(c.callKey)
	c.next, *bucket = *bucket, c
}

// remove frees a call, and any packets that it still holds.
func (t *callTable) remove(c *call) {
	link := t.bucket(c.callKey)
	for *link != c {
		link = &(*link).next
	}
	*link = c.next
	t.count--
	for _, p := range c.early {
		p.Release()
	}
	c.early, c.job, c.offload = c.early[:0], nil, nil
	c.request, c.failure, c.cause, c.talk, c.ticks, c.digest = nil, nil, nil, nil, 0, 0
	c.steps, c.sent, c.received, c.charged, c.flowing = 0, 0, 0, 0, false
	t.free.Put(c)
}

// all yields every call. The one yielded may be removed, and none may be added.
func (t *callTable) all() iter.Seq[*call] {
	return func(yield func(*call) bool) {
		for _, c := range t.buckets {
			for c != nil {
				next := c.next
				if !yield(c) {
					return
				}
				c = next
			}
		}
	}
}

// flightLength is how many finished calls a group remembers.
const flightLength = 1024

// flightRecord holds a group's last calls, to answer peers that are behind.
type flightRecord struct {
	records []record
	counts  [][]int // memory for each record's counts
	total   int
}

func (f *flightRecord) add(r *record) {
	if len(f.records) < flightLength {
		f.records, f.counts = append(f.records, record{}), append(f.counts, nil)
	}
	at := uint(f.total) % flightLength
	if f.records[at] = *r; len(r.counts) > 0 {
		f.counts[at] = append(f.counts[at][:0], r.counts...)
		f.records[at].counts = f.counts[at]
	}
	f.total++
}

// newest yields the records, the latest first.
func (f *flightRecord) newest() iter.Seq[*record] {
	return func(yield func(*record) bool) {
		for i := f.total - 1; i >= f.total-len(f.records) && yield(&f.records[i%flightLength]); i-- {
		}
	}
}

func (f *flightRecord) find(key callKey) *record {
	for r := range f.newest() {
		if r.callKey == key {
			return r
		}
	}
	return nil
}
