package algorithms

import "slices"

// medium is what the model knows of a kind of link. Times are in nanoseconds.
type medium struct {
	latency       float64
	write, read   float64 // per system call
	send, receive float64 // per byte, on a core
}

var (
	sharedMemory = medium{latency: 150, send: 0.04}
	loopback     = medium{latency: 1000, write: 2500, read: 700, send: 0.11, receive: 0.09}
	network      = medium{latency: 25000, write: 2500, read: 700, send: 0.11, receive: 0.09}
)

const (
	perFrame      = 60   // at each end
	perByteFolded = 0.02 // for each operand
	perByteCopied = 0.04
	perByteOnWire = 0.8 // 10 Gbit/s
	// perSwitch is the price of each rank that must have a turn on a core before a waiting one.
	perSwitch = 700
)

// load is time as a function of a chunk's size.
type load struct {
	fixed float64
	// Per byte of a chunk: as elements, and as partial results, which may be wider.
	plain, partial float64
}

func (l *load) add(fixed, perByte float64, partial bool) {
	l.fixed += fixed
	if partial {
		l.partial += perByte
	} else {
		l.plain += perByte
	}
}

func (l load) at(bytes, widening float64) float64 {
	return l.fixed + bytes*(l.plain+widening*l.partial)
}

// path is the longest chain of steps that leads to a value.
type path struct {
	load
	rounds  int
	waiting float64 // the part of load.fixed in which no core works
}

func (p path) longer(q path) path {
	if q.rounds > p.rounds || q.rounds == p.rounds && q.at(1<<10, 1) > p.at(1<<10, 1) {
		return q
	}
	return p
}

// meter adds up what an algorithm asks of each core and each network interface.
type meter struct {
	places   []Place
	rails    float64
	hostOf   []int
	crowding []float64 // by host: ranks per core
	ranks    []load
	hosts    []load // a host's work, over its cores
	// borders are the hosts and, since crossing it must be costly, any hierarchy that was configured.
	borders  []border
	sent     []load // by rank: frames, and blocks of each width
	received []int
	critical path
}

// border is a grouping of ranks, with one link out of each group and one in.
type border struct {
	groupOf []int
	out, in []load
}

func newMeter(t *Topology, rails int) *meter {
	hosts, size := t.Hosts(), len(t.Places)
	m := &meter{
		places: t.Places, rails: float64(rails), hostOf: hosts.index(size), hosts: make([]load, len(hosts)),
		ranks: make([]load, size), sent: make([]load, size), received: make([]int, size),
	}
	for _, ranks := range hosts {
		m.crowding = append(m.crowding, float64(len(ranks))/float64(max(1, t.Places[ranks[0]].Cores)))
	}
	for _, groups := range []Hierarchy{hosts, t.Hierarchy} {
		if groups != nil {
			m.borders = append(m.borders, border{groups.index(size), make([]load, len(groups)), make([]load, len(groups))})
		}
	}
	return m
}

func (m *meter) resources() []load {
	all := slices.Concat(m.ranks, m.hosts)
	for _, b := range m.borders {
		all = slices.Concat(all, b.out, b.in)
	}
	return all
}

func (m *meter) between(a, b int) medium {
	switch {
	case m.hostOf[a] != m.hostOf[b]:
		return network
	case m.places[a].SharedMemory && m.places[b].SharedMemory:
		return sharedMemory
	default:
		return loopback
	}
}

// work charges a rank's core, and the path that the work lies on.
func (m *meter) work(p *path, rank int, fixed, perByte float64, partial bool) {
	p.add(fixed, perByte, partial)
	m.ranks[rank].add(fixed, perByte, partial)
	cores := float64(max(1, m.places[rank].Cores))
	m.hosts[m.hostOf[rank]].add(fixed/cores, perByte/cores, partial)
}

// move charges a transfer. One that joins a batch needs no system call of its own.
func (m *meter) move(v value, to int, joins bool) path {
	link, p := m.between(v.rank, to), v.path
	if joins {
		p.fixed += link.write + link.read
		link.write, link.read = 0, 0
	}
	m.work(&p, v.rank, perFrame+link.write, link.send, v.partial)
	m.work(&p, to, perFrame+link.read, link.receive, v.partial)
	wire := 0.0
	for _, b := range m.borders {
		if from, into := b.groupOf[v.rank], b.groupOf[to]; from != into {
			wire = perByteOnWire / m.rails
			b.out[from].add(0, wire, v.partial)
			b.in[into].add(0, wire, v.partial)
		}
	}
	m.received[to]++
	m.sent[v.rank].add(1, 1, v.partial)

	wait := link.latency
	if crowding := m.crowding[m.hostOf[to]]; crowding > 1 {
		wait += perSwitch * crowding
	}
	p.add(wait, wire, v.partial)
	p.waiting += wait
	p.rounds++
	return p
}

func (m *meter) fold(operands []value) path {
	var p path
	for _, v := range operands {
		p = p.longer(v.path)
	}
	for _, v := range operands {
		m.work(&p, v.rank, 0, perByteFolded, v.partial)
	}
	m.work(&p, operands[0].rank, 0, perByteFolded, false)
	return p
}

func (m *meter) output(v value) {
	if !v.folded {
		m.work(&v.path, v.rank, 0, perByteCopied, false)
	}
	m.critical = m.critical.longer(v.path)
}
