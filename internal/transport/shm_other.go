//go:build !linux

package transport

import (
	"errors"
	"net"

	"github.com/muster/muster/messages"
)

// ListenLocal fails: shared memory needs Linux.
func ListenLocal(string) (net.Listener, error) { return nil, errors.ErrUnsupported }

func (*Network) dialRings(*messages.Introduction) (carrier, error) { return nil, errors.ErrUnsupported }
func (*Network) acceptRings(*net.UnixConn) (carrier, error)        { return nil, errors.ErrUnsupported }
