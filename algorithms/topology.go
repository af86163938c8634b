package algorithms

// Topology is what the members of a view agree on about where they run.
type Topology struct {
	// Places has an entry for each rank.
	Places []Place
}

// Place is where one rank runs.
type Place struct {
	// Host is equal for ranks on one host.
	Host uint64
	// Cores is how many cores the rank may use.
	Cores int
	// SharedMemory says that the rank offers shared memory to others on its host.
	SharedMemory bool
}

// Uniform returns a topology of equal hosts, each with adjacent ranks.
func Uniform(ranks, perHost, cores int, sharedMemory bool) *Topology {
	t := &Topology{Places: make([]Place, ranks)}
	for rank := range t.Places {
		t.Places[rank] = Place{Host: uint64(rank / perHost), Cores: cores, SharedMemory: sharedMemory}
	}
	return t
}

// hosts returns the ranks of each host, ordered by their lowest.
func (t *Topology) hosts() [][]int {
	var hosts [][]int
	index := make(map[uint64]int)
	for rank, place := range t.Places {
		i, seen := index[place.Host]
		if !seen {
			i, index[place.Host] = len(hosts), len(hosts)
			hosts = append(hosts, nil)
		}
		hosts[i] = append(hosts[i], rank)
	}
	return hosts
}
