package muster

import (
	"context"

	"github.com/muster/muster/algorithms"
)

// Barrier returns once every rank has called it.
func Barrier(ctx context.Context, g *Group, options ...Option) error {
	return newRequest[byte](algorithms.Barrier, nil, nil).send(ctx, g, options)
}

// AllReduce sets dst, on every rank, to the reduction of all ranks' src, element by
// element. The two have one length, and dst may be src.
func AllReduce[T Element](ctx context.Context, g *Group, dst, src []T, op Op, options ...Option) error {
	return newRequest(algorithms.AllReduce, dst, src).reducing(op).send(ctx, g, options)
}

// Broadcast copies the root's buf to every other rank's, which has the same length.
func Broadcast[T Element](ctx context.Context, g *Group, buf []T, root int, options ...Option) error {
	return newRequest(algorithms.Broadcast, buf, buf).rooted(root).send(ctx, g, options)
}

// GatherV returns every rank's src to the root, in rank order, and nil to the others.
// The lengths may differ, and need not be known; see [MaxBytes].
func GatherV[T Element](ctx context.Context, g *Group, src []T, root int, options ...Option) ([][]T, error) {
	var parts [][]T
	if g != nil && g.actor != nil && g.Rank() == root {
		parts = make([][]T, g.Size())
	}
	if err := into(newRequest(algorithms.Gather, nil, src).rooted(root), parts).send(ctx, g, options); err != nil {
		return nil, err
	}
	return parts, nil
}

// GatherVInto packs every rank's src into the root's dst, in rank order. All ranks give
// the same counts, and rank i gives counts[i] elements. Only the root needs a dst, and
// its src may be its own share of it.
func GatherVInto[T Element](ctx context.Context, g *Group, dst, src []T, counts []int, root int, options ...Option) error {
	return newRequest(algorithms.Gather, dst, src).uneven(counts).rooted(root).send(ctx, g, options)
}
