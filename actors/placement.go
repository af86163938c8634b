package actors

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/device"
	"github.com/muster/muster/messages"
)

// Workspace says where a call on device memory keeps the chunks that it works on.
type Workspace uint8

// The workspaces.
const (
	AnyWorkspace Workspace = iota
	HostWorkspace
	DeviceWorkspace
)

func (w Workspace) String() string {
	if w == DeviceWorkspace {
		return "device"
	}
	return "host"
}

// deviceChunk is large because each chunk costs some waits on the device, and on a shared one a turn of it.
const deviceChunk = 4 << 20

// Placement says that a call's buffers are in a device's memory.
type Placement struct {
	Device device.Device
	// After lists streams whose queued work comes before the call.
	After []Ordering
	// Mirrors are further buffers, on any of the rank's devices, that get what a broadcast's does.
	Mirrors []device.Ptr
}

// Ordering is a stream, and its device.
type Ordering struct {
	Device device.Device
	Stream device.Stream
}

// mark is where a stream of the caller's stood when a call was made, unless there is an error.
type mark struct {
	device *deviceActor
	event  device.Event
	err    error
}

// markStreams runs on the caller's goroutine. Once an async call has returned, its streams may get more work, or be freed.
func (r *Request) markStreams(n *node) {
	for _, after := range r.Placement.After {
		m := mark{device: n.actorOf(after.Device)}
		m.event, m.err = m.device.bench.Mark(after.Stream)
		r.marks = append(r.marks, m)
	}
}

func (r *Request) unmarkStreams() {
	for _, m := range r.marks {
		if m.err == nil {
			m.device.bench.Unmark(m.event)
		}
	}
	r.marks = nil
}

// Devices returns those that this member joined with.
func (g *Group) Devices() []device.Device { return slices.Clone(g.node.Devices) }

// CheckDevice says why a member cannot use a device, if it cannot.
func (g *Group) CheckDevice(d device.Device) error {
	if d == nil || !slices.Contains(g.node.Devices, d) {
		return errors.New("the device is nil, or not one of Config.Devices")
	}
	return nil
}

// Owner returns the device that so many bytes lie on, or nil.
func (g *Group) Owner(p device.Ptr, size int) (device.Device, error) {
	var failure error
	for _, d := range g.node.Devices {
		if owns, err := d.Owns(p, size); owns {
			return d, err
		} else if err != nil {
			failure = err // The memory may well be the host's, or another's.
		}
	}
	return nil, failure
}

// checkBuffers keeps the host from following a device's address, and the reverse. It asks drivers, so it runs on the caller's goroutine.
func (g *Group) checkBuffers(a *Arguments) error {
	var want device.Device
	if a.Placement != nil {
		if want = a.Placement.Device; g.CheckDevice(want) != nil {
			return g.CheckDevice(want)
		}
		for _, after := range a.Placement.After {
			if err := g.CheckDevice(after.Device); err != nil {
				return err
			}
		}
	}
	check := func(name string, buffer []byte, used bool) error {
		if len(buffer) == 0 || !used && a.Op != algorithms.Transfer {
			return nil
		}
		switch owner, err := g.Owner(device.PtrOf(buffer), len(buffer)); {
		case want == nil && owner != nil:
			return fmt.Errorf("%s is in device memory; say so with muster.On or muster.OnStream", name)
		case want == nil:
		case err != nil:
			return fmt.Errorf("%s: %w", name, err)
		case owner == nil:
			return fmt.Errorf("%s is in host memory, and the call says that it is on a device", name)
		case owner != want:
			return fmt.Errorf("%s is on another device than the call says", name)
		}
		return nil
	}
	return cmp.Or(check("src", a.Src, a.Op.Reads(g.rank, a.Root)), check("dst", a.Dst, a.Op.Writes(g.rank, a.Root)))
}

// place picks a call's workspace. The choice rests on the view and on the call's arguments alone, so all ranks make the same.
func (g *Group) place(c *call) error {
	a := &c.request.Arguments
	switch {
	case a.Workspace > DeviceWorkspace:
		return errors.New("there is no such workspace")
	case a.Placement == nil && a.Workspace == DeviceWorkspace:
		return errors.New("the device workspace needs buffers on a device")
	case a.Placement == nil:
		return nil
	}
	o := &offload{Placement: a.Placement, marks: c.request.marks, device: g.node.actorOf(a.Placement.Device), dstOnHost: a.Allocate != nil}
	if o.device.failure != nil {
		return o.device.failure
	}
	if c.offload = o; a.Workspace == HostWorkspace {
		return nil
	}
	onDevices, obstacle := g.onDevices(c.scope)
	if a.Custom != nil {
		obstacle = errors.New("a custom reduction runs on the host")
	} else if o.dstOnHost {
		obstacle = errors.New("this call returns its result in host memory")
	}
	if o.direct = obstacle == nil; o.direct {
		c.scope = onDevices
	} else if a.Workspace == DeviceWorkspace {
		return fmt.Errorf("the device workspace is impossible: %w", obstacle)
	}
	return nil
}

func (n *node) actorOf(d device.Device) *deviceActor { return n.devices[slices.Index(n.Devices, d)] }

func (n *node) slotSize() int { return cmp.Or(n.ChunkSize, deviceChunk) }

// onDevices returns the scope of the same ranks in the device workspace, or why there is none.
func (g *Group) onDevices(s *scope) (*scope, error) {
	if s.onDevices != nil || s.obstacle != nil {
		return s.onDevices, s.obstacle
	}
	islands := algorithms.Topology{Places: make([]algorithms.Place, s.size)}
	for i := range s.size {
		for k := range s.size {
			if s.obstacle = g.obstacleBetween(s.groupRank(i), s.groupRank(k)); s.obstacle != nil {
				return nil, s.obstacle
			}
		}
		islands.Places[i].Host = uint64(g.members[s.groupRank(i)].Devices.Island)
	}
	topology := *s.topology
	if byIsland := islands.Hosts(); topology.Hierarchy == nil && len(byIsland) > 1 {
		topology.Hierarchy = byIsland
	}
	settings := algorithms.Settings{ChunkSize: g.node.slotSize(), Channels: s.settings.Channels}
	s.onDevices = newScope(&topology, settings, s.ranks, s.rank)
	s.onDevices.workspace = DeviceWorkspace
	return s.onDevices, nil
}

// obstacleBetween says why one rank cannot read another's device memory.
func (g *Group) obstacleBetween(reader, owner int) error {
	from, to := g.members[reader], g.members[owner]
	switch {
	case from.Devices == nil || to.Devices == nil:
		if from.Devices == nil {
			owner = reader
		}
		return fmt.Errorf("rank %d has no device", owner)
	case reader == owner:
	case from.Host != to.Host:
		return fmt.Errorf("ranks %d and %d are on different hosts", reader, owner)
	case from.Devices.Domain == 0 || from.Devices.Domain != to.Devices.Domain:
		return fmt.Errorf("the processes of ranks %d and %d cannot share device memory", reader, owner)
	case !from.Devices.ReachAll && slices.ContainsFunc(to.Devices.Ids, func(id uint32) bool { return !slices.Contains(from.Devices.Reach, id) }):
		return fmt.Errorf("a device of rank %d has no peer access to one of rank %d", reader, owner)
	}
	return nil
}

// Summarize returns what other members need to know of this one's devices. Names become hashes, since gossip carries little.
func Summarize(devices []device.Device) *messages.Devices {
	if len(devices) == 0 {
		return nil
	}
	hash := func(name string) uint32 { return uint32(hashText(name)) }
	first := devices[0].Info()
	s := &messages.Devices{Domain: hash(first.Domain), Island: hash(first.Island), ReachAll: true}
	for i, d := range devices {
		info := d.Info()
		reach := []uint32{hash(info.ID)}
		for _, id := range info.Peers {
			reach = append(reach, hash(id))
		}
		if i == 0 {
			s.Reach = reach
		}
		s.Reach = slices.DeleteFunc(s.Reach, func(id uint32) bool { return !slices.Contains(reach, id) })
		s.Ids, s.ReachAll = append(s.Ids, hash(info.ID)), s.ReachAll && info.Kind == "host"
		if info.Domain != first.Domain {
			s.Domain = 0
		}
	}
	return s
}
