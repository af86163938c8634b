package muster

import (
	"context"

	"github.com/muster/muster/algorithms"
)

// Broadcast copies the root's buf to every other rank's, which has the same length.
func Broadcast[T Element](ctx context.Context, g *Group, buf []T, root int, options ...Option) error {
	return newRequest(algorithms.Broadcast, buf, buf).rooted(root).send(ctx, g, options)
}

// BroadcastBytes sets *data, on every other rank, to a new copy of the root's. They need
// not know its length; see [MaxBytes].
func BroadcastBytes(ctx context.Context, g *Group, data *[]byte, root int, options ...Option) error {
	if data == nil {
		data = new([]byte)
	}
	r := newRequest(algorithms.Broadcast, nil, *data).rooted(root)
	r.Allocate = func(counts []int) ([]byte, error) {
		*data = make([]byte, counts[0])
		return *data, nil
	}
	return r.send(ctx, g, options)
}

// Gather packs every rank's src into the root's dst, in rank order. All give the same
// length. Only the root needs a dst, and its src may be its own share of it.
func Gather[T Element](ctx context.Context, g *Group, dst, src []T, root int, options ...Option) error {
	return newRequest(algorithms.Gather, dst, src).rooted(root).send(ctx, g, options)
}

// GatherV returns every rank's src to the root, in rank order, and nil to the others.
// The lengths may differ, and need not be known; see [MaxBytes].
func GatherV[T Element](ctx context.Context, g *Group, src []T, root int, options ...Option) ([][]T, error) {
	return sendForParts[T](ctx, g, newRequest(algorithms.Gather, nil, src).rooted(root), options)
}

// GatherVInto is Gather with counts[i] elements from rank i. All ranks give the same counts.
func GatherVInto[T Element](ctx context.Context, g *Group, dst, src []T, counts []int, root int, options ...Option) error {
	return newRequest(algorithms.Gather, dst, src).uneven(counts).rooted(root).send(ctx, g, options)
}

// AllGather is Gather with the result on every rank.
func AllGather[T Element](ctx context.Context, g *Group, dst, src []T, options ...Option) error {
	return newRequest(algorithms.AllGather, dst, src).send(ctx, g, options)
}

// AllGatherV is GatherV with the result on every rank.
func AllGatherV[T Element](ctx context.Context, g *Group, src []T, options ...Option) ([][]T, error) {
	return sendForParts[T](ctx, g, newRequest(algorithms.AllGather, nil, src), options)
}

// AllGatherVInto is GatherVInto with the result on every rank.
func AllGatherVInto[T Element](ctx context.Context, g *Group, dst, src []T, counts []int, options ...Option) error {
	return newRequest(algorithms.AllGather, dst, src).uneven(counts).send(ctx, g, options)
}

// Scatter gives rank i the i-th of the equal shares of the root's src. Only the root needs
// a src, and its dst may be its own share of it.
func Scatter[T Element](ctx context.Context, g *Group, dst, src []T, root int, options ...Option) error {
	return newRequest(algorithms.Scatter, dst, src).rooted(root).send(ctx, g, options)
}

// ScatterV is Scatter with counts[i] elements for rank i. All ranks give the same counts.
func ScatterV[T Element](ctx context.Context, g *Group, dst, src []T, counts []int, root int, options ...Option) error {
	return newRequest(algorithms.Scatter, dst, src).uneven(counts).rooted(root).send(ctx, g, options)
}

// AllToAll cuts src into equal shares, and sends the j-th to rank j, which puts it in
// the sender's share of dst. dst may be src.
func AllToAll[T Element](ctx context.Context, g *Group, dst, src []T, options ...Option) error {
	return newRequest(algorithms.AllToAll, dst, src).send(ctx, g, options)
}

// AllToAllV is AllToAll with sendCounts[j] elements for rank j, and recvCounts[j] from it.
// Each rank's counts are checked against its peers'. dst may be src if the two are equal.
func AllToAllV[T Element](ctx context.Context, g *Group, dst, src []T, recvCounts, sendCounts []int, options ...Option) error {
	r := newRequest(algorithms.AllToAll, dst, src).uneven(sendCounts)
	r.RecvCounts = recvCounts
	return r.send(ctx, g, options)
}
