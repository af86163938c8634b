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

// Reduce is AllReduce with the result on the root alone. Only the root needs a dst.
func Reduce[T Element](ctx context.Context, g *Group, dst, src []T, op Op, root int, options ...Option) error {
	return newRequest(algorithms.Reduce, dst, src).reducing(op).rooted(root).send(ctx, g, options)
}

// ReduceScatter reduces src across ranks, and gives rank i the i-th of its equal shares.
// src is Size times as long as dst, which may be the rank's own share of it.
func ReduceScatter[T Element](ctx context.Context, g *Group, dst, src []T, op Op, options ...Option) error {
	return newRequest(algorithms.ReduceScatter, dst, src).reducing(op).send(ctx, g, options)
}

// ReduceScatterV is ReduceScatter with counts[i] elements for rank i. All ranks give the same counts.
func ReduceScatterV[T Element](ctx context.Context, g *Group, dst, src []T, counts []int, op Op, options ...Option) error {
	return newRequest(algorithms.ReduceScatter, dst, src).uneven(counts).reducing(op).send(ctx, g, options)
}

// Scan sets rank i's dst to the reduction of src over ranks 0 to i. dst may be src.
func Scan[T Element](ctx context.Context, g *Group, dst, src []T, op Op, options ...Option) error {
	return newRequest(algorithms.Scan, dst, src).reducing(op).send(ctx, g, options)
}

// ExclusiveScan is Scan over ranks 0 to i-1. Rank 0 gets zero values, whatever the reduction.
func ExclusiveScan[T Element](ctx context.Context, g *Group, dst, src []T, op Op, options ...Option) error {
	return newRequest(algorithms.ExclusiveScan, dst, src).reducing(op).send(ctx, g, options)
}
