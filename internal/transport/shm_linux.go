package transport

import (
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/messages"
)

// ListenLocal listens for members and clients on this host.
func ListenLocal(member string) (net.Listener, error) {
	return net.Listen("unix", LocalAddress(member))
}

func (n *Network) memorySize() int { return controlSize + 2*ringSize(n.endpoint.Size) }

func (n *Network) dialRings(intro *messages.Introduction) (carrier, error) {
	fd, err := unix.MemfdCreate("muster-link", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	defer func() { _ = unix.Close(fd) }()
	if err := unix.Ftruncate(fd, int64(n.memorySize())); err != nil {
		return nil, os.NewSyscallError("ftruncate", err)
	}
	conn, err := n.endpoint.dial(n.endpoint.ctx, net.Dialer{}, "unix", LocalAddress(intro.To), intro)
	if err != nil {
		return nil, err
	}
	local := conn.socket.(*net.UnixConn)
	if _, _, err := local.WriteMsgUnix([]byte{0}, unix.UnixRights(fd), nil); err != nil {
		return nil, errors.Join(err, local.Close())
	}
	return n.mapRings(local, fd, true)
}

func (n *Network) acceptRings(local *net.UnixConn) (carrier, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := local.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	parts, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(parts) != 1 {
		return nil, unix.EMFILE // The kernel drops a descriptor that there is no room for.
	}
	fds, err := unix.ParseUnixRights(&parts[0])
	if err != nil || len(fds) != 1 {
		return nil, fmt.Errorf("it sent %d descriptors for its shared memory", len(fds))
	}
	defer func() { _ = unix.Close(fds[0]) }()
	return n.mapRings(local, fds[0], false)
}

func (n *Network) mapRings(local *net.UnixConn, fd int, dialed bool) (carrier, error) {
	doorbell, err := detach(local)
	if err != nil {
		return nil, err
	}
	memory, err := unix.Mmap(fd, 0, n.memorySize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, errors.Join(os.NewSyscallError("mmap", err), unix.Close(doorbell))
	}
	return newRings(memory, doorbell, dialed), nil
}
