package algorithms

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Topology is what the members of a view agree on about where they run.
type Topology struct {
	// Places has an entry for each rank.
	Places []Place
	// Hierarchy, if set, groups the ranks in place of their hosts.
	Hierarchy Hierarchy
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

// Of returns the topology of some of the ranks, numbered in the order given.
func (t *Topology) Of(ranks []int) *Topology {
	sub := &Topology{}
	for _, rank := range ranks {
		sub.Places = append(sub.Places, t.Places[rank])
	}
	if t.Hierarchy != nil {
		groupOf := t.Hierarchy.index(len(t.Places))
		sub.Hierarchy = groupBy(len(ranks), func(i int) uint64 { return uint64(groupOf[ranks[i]]) })
	}
	return sub
}

// Hosts returns the ranks of each host.
func (t *Topology) Hosts() Hierarchy {
	return groupBy(len(t.Places), func(rank int) uint64 { return t.Places[rank].Host })
}

// Groups returns the groups that hierarchical algorithms use.
func (t *Topology) Groups() Hierarchy {
	if t.Hierarchy == nil {
		return t.Hosts()
	}
	groupOf := t.Hierarchy.index(len(t.Places))
	return groupBy(len(t.Places), func(rank int) uint64 { return uint64(groupOf[rank]) })
}

// String describes all that a plan depends on, and nothing that changes with a reboot.
func (t *Topology) String() string {
	var hosts []string
	for _, ranks := range t.Hosts() {
		link := "shm"
		if slices.ContainsFunc(ranks, func(rank int) bool { return !t.Places[rank].SharedMemory }) {
			link = "tcp"
		}
		hosts = append(hosts, fmt.Sprintf("ranks %s on %d cores by %s", FormatRanks(ranks, ","), t.Places[ranks[0]].Cores, link))
	}
	if t.Hierarchy != nil {
		hosts = append(hosts, "hierarchy "+t.Groups().String())
	}
	return strings.Join(hosts, "; ")
}

// groupBy orders groups by their lowest rank, so that one grouping has one form.
func groupBy(size int, key func(rank int) uint64) Hierarchy {
	var groups Hierarchy
	index := make(map[uint64]int)
	for rank := range size {
		i, seen := index[key(rank)]
		if !seen {
			i, index[key(rank)] = len(groups), len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], rank)
	}
	return groups
}

// Hierarchy puts every rank in one group. Groups may be unequal, and interleaved.
type Hierarchy [][]int

func (h Hierarchy) index(size int) []int {
	groupOf := make([]int, size)
	for i, group := range h {
		for _, rank := range group {
			groupOf[rank] = i
		}
	}
	return groupOf
}

// Validate says what keeps h from being a hierarchy of so many ranks.
func (h Hierarchy) Validate(size int) error {
	if len(h) == 0 {
		return errors.New("the hierarchy has no groups")
	}
	placed := make([]bool, size)
	for i, group := range h {
		if len(group) == 0 {
			return fmt.Errorf("group %d of the hierarchy is empty", i)
		}
		for _, rank := range group {
			if rank < 0 || rank >= size {
				return fmt.Errorf("the hierarchy has rank %d, which is outside a group of %d", rank, size)
			}
			if placed[rank] {
				return fmt.Errorf("the hierarchy has rank %d twice", rank)
			}
			placed[rank] = true
		}
	}
	if rank := slices.Index(placed, false); rank >= 0 {
		return fmt.Errorf("rank %d is in no group of the hierarchy", rank)
	}
	return nil
}
