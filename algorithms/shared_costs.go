package algorithms

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"sync"
)

// A cost is the same on every rank, and takes a pass over the whole algorithm. So the ranks
// of one process, which in the simulator are all of them, share what they have worked out.

// maxSharedCosts bounds the memory of a process that goes through many topologies.
const maxSharedCosts = 1024

// fingerprint stands for all that a cost takes from a topology.
type fingerprint [sha256.Size]byte

type sharedCostKey struct {
	costKey
	topology fingerprint
}

var (
	sharedCostsLock sync.Mutex
	sharedCosts     = make(map[sharedCostKey]*Cost)
)

func (t *Topology) fingerprint() fingerprint {
	text := fmt.Append(nil, t.Hosts(), t.Hierarchy)
	for _, place := range t.Places {
		text = strconv.AppendBool(strconv.AppendInt(text, int64(place.Cores), 10), place.SharedMemory)
	}
	return sha256.Sum256(text)
}

func sharedCost(key costKey, t *Topology, topology fingerprint) *Cost {
	sharedCostsLock.Lock()
	cost := sharedCosts[sharedCostKey{key, topology}]
	sharedCostsLock.Unlock()
	if cost != nil {
		return cost
	}
	cost = key.algorithm.Cost(t, key.rails)
	sharedCostsLock.Lock()
	defer sharedCostsLock.Unlock()
	if len(sharedCosts) == maxSharedCosts {
		clear(sharedCosts)
	}
	sharedCosts[sharedCostKey{key, topology}] = cost
	return cost
}
