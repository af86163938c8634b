package muster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/device"
)

// BroadcastPlan copies one of the root's device buffers to every buffer of every rank. It is built once, and run many times.
type BroadcastPlan[T Element] struct {
	group     *Group
	buffer    []T
	root      int
	options   []Option
	placement *actors.Placement
}

// NewBroadcastPlan takes one or more buffers of one length, on any of the rank's devices. The data
// comes from buffers[source] on the root. With streams, one for each buffer and on its device, a
// run comes after the work that is queued on them. Building a plan involves no other rank.
func NewBroadcastPlan[T Element](g *Group, buffers [][]T, root, source int, streams []device.Stream, options ...Option) (*BroadcastPlan[T], error) {
	if err := g.check(context.Background()); err != nil {
		return nil, err
	}
	if g.Rank() != root {
		source = 0
	}
	placement, err := placeBuffers(g, buffers, source, streams)
	if root < 0 || root >= g.Size() {
		err = fmt.Errorf("root %d is not a rank of this group of %d", root, g.Size())
	}
	if err != nil {
		return nil, fmt.Errorf("%w: broadcast plan: %w", ErrInvalid, err)
	}
	return &BroadcastPlan[T]{g, buffers[source], root, slices.Clone(options), placement}, nil
}

func placeBuffers[T Element](g *Group, buffers [][]T, source int, streams []device.Stream) (*actors.Placement, error) {
	switch {
	case len(g.Devices()) == 0:
		return nil, errors.New("this member has no Config.Devices")
	case len(buffers) == 0:
		return nil, errors.New("there are no buffers")
	case source < 0 || source >= len(buffers):
		return nil, fmt.Errorf("source %d is not an index of %d buffers", source, len(buffers))
	case len(streams) != 0 && len(streams) != len(buffers):
		return nil, fmt.Errorf("there are %d streams for %d buffers; give one each, or none", len(streams), len(buffers))
	}
	placement, size := &actors.Placement{Device: g.Devices()[0]}, device.Ptr(len(bytesOf(buffers[0])))
	for i, buffer := range buffers {
		if len(buffer) != len(buffers[0]) {
			return nil, fmt.Errorf("buffer %d has %d elements, and buffer 0 has %d", i, len(buffer), len(buffers[0]))
		}
		if size == 0 {
			continue // There is nothing to find the device by, and nothing to wait for.
		}
		p := device.PtrOf(buffer)
		owner, err := g.actor.Owner(p, int(size))
		switch {
		case err != nil:
			return nil, fmt.Errorf("buffer %d: %w", i, err)
		case owner == nil:
			return nil, fmt.Errorf("buffer %d is in host memory, or on a device that is not one of Config.Devices", i)
		case slices.ContainsFunc(buffers[:i], func(other []T) bool { return p < device.PtrOf(other)+size && device.PtrOf(other) < p+size }):
			return nil, fmt.Errorf("buffer %d overlaps an earlier one", i)
		case i == source:
			placement.Device = owner
		default:
			placement.Mirrors = append(placement.Mirrors, p)
		}
		if len(streams) > 0 {
			placement.After = append(placement.After, actors.Ordering{Device: owner, Stream: streams[i]})
		}
	}
	return placement, nil
}

// Run is one call. Other ranks run a plan too, or call [Broadcast].
// Its options override the plan's, and [OnStream] adds a stream to wait for.
func (p *BroadcastPlan[T]) Run(ctx context.Context, options ...Option) error {
	return newRequest(algorithms.Broadcast, p.buffer, p.buffer).rooted(p.root).send(ctx, p.group, slices.Concat(p.options, options, []Option{p.place}))
}

func (p *BroadcastPlan[T]) place(o *actors.Options) {
	placement := *p.placement
	if o.Placement != nil {
		placement.After = slices.Concat(placement.After, o.Placement.After)
	}
	o.Placement = &placement
}
