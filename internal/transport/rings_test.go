package transport

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

// hoarder keeps the packets that it gets.
type hoarder struct {
	env.LinkHandler
	held []*env.Packet
	got  uint64
}

func (h *hoarder) Received(p *env.Packet) { h.held, h.got = append(h.held, p), h.got+1 }
func (*hoarder) Released(*env.Packet)     {}
func (*hoarder) Sent(*env.Outgoing)       {}

func ringLink(memory []byte, dialed bool, h *hoarder) (*link, *Poller) {
	l := &link{network: &Network{Poller: &Poller{}}, handler: h, carrier: newRings(memory, -1, dialed)}
	l.carrier.start(l)
	return l, l.network.Poller
}

func TestRingsDeliverEveryFrameHoweverLongTheReaderHoldsOthers(t *testing.T) {
	sizes := []int{0, 1, 64, 1000, 20 << 10, 64 << 10, 128 << 10, 256 << 10}
	data := make([]byte, 257<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for seed := range uint64(20) {
		r, memory, reader := rand.New(rand.NewPCG(seed, 0)), make([]byte, controlSize+2*ringSize(64)), &hoarder{}
		out, writing := ringLink(memory, true, &hoarder{})
		_, reading := ringLink(memory, false, reader)
		for sent := uint64(0); sent < 300; {
			for range 1 + r.IntN(6) {
				payload := data[sent:][:sizes[r.IntN(len(sizes))]]
				h := messages.Header{Kind: messages.Frame_CHUNK, Sequence: sent, Length: uint32(len(payload))}
				if sent++; !out.Write(&h, payload) {
					out.Send(&env.Outgoing{Header: h, Payload: payload})
				}
			}
			for moved := true; moved; {
				moved = reading.Poll()
				moved = writing.Poll() || moved
			}
			if reader.got != sent {
				t.Fatalf("seed %d: stuck after %d of %d frames", seed, reader.got, sent)
			}
			all := r.IntN(2) == 0
			reader.held = slices.DeleteFunc(reader.held, func(p *env.Packet) bool {
				if !bytes.Equal(p.Payload, data[p.Sequence:][:p.Length]) {
					t.Fatalf("seed %d: frame %d is damaged", seed, p.Sequence)
				}
				release := all || r.IntN(3) == 0
				if release {
					p.Release()
				}
				return release
			})
		}
	}
}
