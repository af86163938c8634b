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
