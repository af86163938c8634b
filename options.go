package muster

import "github.com/muster/muster/actors"

// Option adjusts one call.
type Option func(*actors.Options)

// Algorithm runs a call with a named algorithm, in place of the planner's choice.
// Every rank must name the same one.
func Algorithm(name string) Option { return func(o *actors.Options) { o.Algorithm = name } }

// DefaultMaxBytes is how much a call will allocate for one rank's part, on that rank's word.
const DefaultMaxBytes = actors.DefaultMaxBytes

// MaxBytes replaces DefaultMaxBytes, on the rank that allocates.
func MaxBytes(limit int) Option { return func(o *actors.Options) { o.MaxBytes = limit } }

// Name matches a call with the calls of that name on other ranks, whatever order they come
// in. A name may be used again; calls with one name match in order. A group keeps a
// counter for each name that it has seen.
func Name(name string) Option { return func(o *actors.Options) { o.Name = name } }

// Work is a call that was started with [Async]. Done polls it, WaitFor waits a while, and Wait returns its error.
type Work = actors.Work

// Async only starts a call: it returns nil at once, and w follows it. The call goes on
// while the caller computes, and its context can still cancel it. Its buffers and results
// must be left alone until w is done.
func Async(w *Work) Option { return func(o *actors.Options) { o.Work = w } }

// Stats says how one rank ran a call: its algorithm, steps and bytes.
type Stats = actors.Stats

// Report has s filled in when the call finishes.
func Report(s *Stats) Option { return func(o *actors.Options) { o.Stats = s } }

// Reproducible reduces each element as ((rank 0 + rank 1) + rank 2) + ..., so that the bits
// of a float do not depend on the buffer's length, its offset, chunking, transport or placement.
func Reproducible() Option { return func(o *actors.Options) { o.Reproducible = true } }

// Channels replaces Config.Channels for a call. Every rank must give the same number.
func Channels(n int) Option { return func(o *actors.Options) { o.Channels = n } }
