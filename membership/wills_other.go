//go:build !linux

package membership

import "github.com/muster/muster/messages"

// Wills needs Linux. Elsewhere only a clean leave is proof of an exit.
type Wills struct{}

// NewWills returns wills that are never kept.
func NewWills(*messages.Member) *Wills { return nil }

// Publish does nothing.
func (*Wills) Publish() {}

// Close does nothing.
func (*Wills) Close() {}

func (*Wills) watch(*messages.Member)               {}
func (*Wills) settle(*messages.View)                {}
func (*Wills) read(*messages.Member) (uint64, bool) { return 0, false }
