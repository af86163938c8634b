package actors

import (
	"sync/atomic"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/device"
	"github.com/muster/muster/internal/workbench"
)

// On device memory the interpreter runs the same schedule, with two more steps in each lane.
// The first holds back all that touches data, and the last comes after all others.
//
// In the host workspace those two are copies from and to pinned memory, and the rest runs on
// the host as ever. While one lane copies, the others transfer and reduce. In the device
// workspace (direct.go) the data stays where it is.
//
// Nothing is queued until the caller's own work has passed, so a slow kernel cannot hold up a cancellation.

// offload is the device side of one call.
type offload struct {
	*Placement
	marks             []mark
	device            *deviceActor
	direct, dstOnHost bool

	// gates counts what must happen before any data is touched.
	gates     int
	abandoned atomic.Bool
	// staging has room for each lane of the window. srcAt and dstAt place a block in that, or are -1.
	staging      []byte
	laneSize     int
	srcAt, dstAt []int
}

// deviceDone is the device actor's answer to a collective.
type deviceDone struct {
	err error
	// then goes on with the job. undo, if set, runs in its place if the job is over.
	then, undo func()
	// from lists the ranks whose memory was read.
	from []int
}

func (o *offload) staged() bool { return o != nil && !o.direct }

func (o *offload) workspace() string {
	switch {
	case o == nil:
		return ""
	case o.direct:
		return DeviceWorkspace.String()
	}
	return HostWorkspace.String()
}

func (c *collective) submit(to *deviceActor, op *deviceOp, done *deviceDone) {
	c.inFlight++
	op.answer = func(err error) {
		done.err = err
		c.mailbox.PostUserMessage(done)
	}
	c.node.send(to.pid, op)
}

// enqueue has work put on one of the device's own streams.
func (c *collective) enqueue(q workbench.Queue, work func(*workbench.Bench, device.Stream) error, done *deviceDone) {
	c.submit(c.offload.device, &deviceOp{queue: func(b *workbench.Bench) (*device.Stream, error) {
		s, err := b.Stream(q)
		if err != nil {
			return nil, err
		}
		return &s, work(b, s)
	}}, done)
}

func (c *collective) deviceDone(done *deviceDone) {
	c.inFlight--
	if c.state == running && done.err == nil {
		c.node.Runner.Advance()
		done.then()
		return
	}
	if done.undo != nil {
		done.undo()
	}
	for _, rank := range done.from {
		if c.state == running && c.node.hasGone(c.group.members[rank]) {
			c.lost(rank)
		}
	}
	if c.state == running {
		c.halt()
		c.group.tell(trouble{key: c.key(), cause: done.err})
	}
}

// beginOffload comes before any lane is opened.
func (c *collective) beginOffload() {
	o := c.offload
	if len(o.Mirrors) > 0 { // A group of one has no steps to count chunks by.
		for _, span := range c.layout.Dst {
			c.chunks = max(c.chunks, (span.Len+c.chunkLen-1)/c.chunkLen)
		}
	}
	passGate := func() {
		if o.gates--; o.gates == 0 {
			for chunk := c.base; chunk < c.opened; chunk++ {
				c.load(c.lane(chunk))
			}
		}
	}
	for _, m := range o.marks {
		o.gates++
		wait := &deviceOp{marked: true, event: m.event, abandoned: &o.abandoned}
		if m.err != nil { // It goes by way of the actor, which must learn of a sticky error.
			wait = &deviceOp{queue: func(*workbench.Bench) (*device.Stream, error) { return nil, m.err }}
		}
		c.submit(m.device, wait, &deviceDone{then: passGate})
	}
	if o.direct {
		return
	}
	c.inPlace = false // A lane is read whole before any of it is written.
	if size := c.planStaging() * min(c.chunks, c.window); size > 0 {
		o.gates++
		var staging []byte
		keep := func() { o.staging = staging }
		c.submit(o.device, &deviceOp{queue: func(b *workbench.Bench) (_ *device.Stream, err error) {
			staging, err = b.TakePinned(size)
			return nil, err
		}}, &deviceDone{then: func() { keep(); passGate() }, undo: keep})
	}
}

// planStaging gives room to the blocks that this rank reads and writes, and returns a lane's size.
func (c *collective) planStaging() int {
	o := c.offload
	o.srcAt, o.dstAt = make([]int, len(c.layout.Src)), make([]int, len(c.layout.Dst))
	for block := range o.srcAt {
		o.srcAt[block], o.dstAt[block] = -1, -1
	}
	reserve := func(at *int, span algorithms.Span) {
		if *at < 0 {
			*at, o.laneSize = o.laneSize, o.laneSize+(c.count(span, 0)*c.elemSize+63)&^63
		}
	}
	for i := range c.route.Steps {
		step := &c.route.Steps[i]
		for _, ref := range step.Operands {
			if block, ok := ref.Source(); ok {
				reserve(&o.srcAt[block], c.layout.Src[block])
			}
		}
		if step.Writes && !o.dstOnHost {
			reserve(&o.dstAt[step.Block], c.layout.Dst[step.Block])
		}
	}
	return o.laneSize
}

func (c *collective) endOffload() {
	if staging := c.offload.staging; staging != nil {
		c.offload.device.tidy(func(b *workbench.Bench) error { return b.ReturnPinned(staging) }, nil)
	}
	c.offload, c.held = nil, 0
}

// stagedPart returns the pinned memory that stands in for one chunk of a block.
func (c *collective) stagedPart(at, chunk, size int) []byte {
	if size == 0 || at < 0 {
		return nil
	}
	return c.offload.staging[chunk%c.window*c.offload.laneSize+at:][:size]
}

// crossing is one chunk of a block on the device, and its stand-in on the host, if it has one.
type crossing struct {
	onDevice device.Ptr
	staged   []byte
}

func (c *collective) crossings(buffer []byte, spans []algorithms.Span, at []int, chunk int) (all []crossing) {
	for block := range at {
		size := c.count(spans[block], chunk) * c.elemSize
		if staged := c.stagedPart(at[block], chunk, size); staged != nil {
			all = append(all, crossing{device.PtrOf(c.part(buffer, &spans[block], chunk, size)), staged})
		}
	}
	return all
}

// load is a lane's first step.
func (c *collective) load(l *lane) {
	release := func() {
		for i := range c.route.Steps {
			if c.route.Steps[i].Kind != algorithms.Receive {
				c.signal(l, []int32{int32(i)})
			}
		}
		c.countDown(l)
	}
	downloads := c.crossings(c.src, c.layout.Src, c.offload.srcAt, l.chunk)
	if downloads == nil {
		release()
		return
	}
	c.enqueue(workbench.Downloads, func(b *workbench.Bench, s device.Stream) (err error) {
		for i := 0; i < len(downloads) && err == nil; i++ {
			err = b.Download(s, downloads[i].staged, downloads[i].onDevice)
		}
		return err
	}, &deviceDone{then: release})
}

// mirroring is a copy to one of a broadcast's further buffers.
type mirroring struct {
	to, from device.Ptr
	size     int
}

// storeIfLast runs a lane's last step, once it is the only one left. The copies to mirrors overlap the sends of later lanes.
func (c *collective) storeIfLast(l *lane) {
	if l.pending != 1 {
		return
	}
	uploads := c.crossings(c.dst, c.layout.Dst, c.offload.dstAt, l.chunk)
	original := c.dst
	if c.reads {
		original = c.src
	}
	var copies []mirroring
	for _, mirror := range c.offload.Mirrors {
		for _, span := range c.layout.Dst {
			if part := c.part(original, &span, l.chunk, c.count(span, l.chunk)*c.elemSize); part != nil {
				copies = append(copies, mirroring{mirror + device.PtrOf(part) - device.PtrOf(original), device.PtrOf(part), len(part)})
			}
		}
	}
	if uploads == nil && copies == nil {
		c.countDown(l)
		return
	}
	c.enqueue(workbench.Uploads, func(b *workbench.Bench, s device.Stream) (err error) {
		for i := 0; i < len(uploads) && err == nil; i++ {
			err = b.Upload(s, uploads[i].onDevice, uploads[i].staged)
		}
		for i := 0; i < len(copies) && err == nil; i++ {
			err = b.Copy(s, copies[i].to, copies[i].from, copies[i].size)
		}
		return err
	}, &deviceDone{then: func() { c.countDown(l) }})
}
