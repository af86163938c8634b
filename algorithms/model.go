package algorithms

import (
	"math"
	"slices"
)

// medium is what the model knows of a kind of link. Times are in nanoseconds.
type medium struct {
	latency       float64
	write, read   float64 // per system call
	send, receive float64 // per byte, on a core
}

// The figures for one host are fitted to the output of `muster tune` on a 2-core EPYC.
// Those for a network are typical of a data centre, and are not measured.
var (
	sharedMemory = medium{latency: 300, send: 0.072, receive: 0.029}
	loopback     = medium{latency: 1400, write: 3000, read: 3860, send: 0.111, receive: 0.099}
	network      = medium{latency: 25000, write: 3000, read: 3860, send: 0.111, receive: 0.099}
)

const (
	// sharing is how fully a rank pays for the others on its core: the scheduler moves some away.
	sharing       = 0.41
	resending     = 0.35   // of a send, for an input that the rank has just sent elsewhere
	perFrame      = 78     // at each end
	perByteFolded = 0.0142 // for each operand
	perByteCopied = 0.035
	perByteOnWire = 0.8 // 10 Gbit/s
	// perSwitch is the price of each rank that must have a turn on a core before a waiting one.
	perSwitch = 1900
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

func (l load) scaled(k float64) load { return load{k * l.fixed, k * l.plain, k * l.partial} }
func (l load) plus(o load) load {
	return load{l.fixed + o.fixed, l.plain + o.plain, l.partial + o.partial}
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
	places []Place
	rails  float64
	hostOf []int
	// By host: its ranks, and the most of them on one core.
	population, crowding []float64
	ranks                []load
	hosts                []load // a host's work, over its cores
	// borders are the hosts and, since crossing it must be costly, any hierarchy that was configured.
	borders  []border
	sent     []load // by rank: frames, and blocks of each width
	received []int
	lastSent []value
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
		ranks: make([]load, size), sent: make([]load, size), received: make([]int, size), lastSent: make([]value, size),
	}
	for _, ranks := range hosts {
		m.crowding = append(m.crowding, math.Ceil(float64(len(ranks))/float64(max(1, t.Places[ranks[0]].Cores))))
		m.population = append(m.population, float64(len(ranks)))
	}
	for _, groups := range []Hierarchy{hosts, t.Hierarchy} {
		if groups != nil {
			m.borders = append(m.borders, border{groups.index(size), make([]load, len(groups)), make([]load, len(groups))})
		}
	}
	return m
}

func (m *meter) resources() []load {
	all := slices.Clone(m.hosts)
	for rank, own := range m.ranks {
		// On a crowded host even the busiest rank has to share its core with average ones.
		host := m.hostOf[rank]
		cores := float64(max(1, m.places[rank].Cores))
		if mates := m.crowding[host] - 1; mates > 0 {
			part := sharing * mates / (m.population[host] - 1)
			own = own.scaled(1 - part).plus(m.hosts[host].scaled(cores * part))
		}
		all = append(all, own)
	}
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
	if link == sharedMemory && !v.folded {
		if v.path = (path{}); m.lastSent[v.rank] == v {
			link.send *= resending
		}
		m.lastSent[v.rank] = v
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
