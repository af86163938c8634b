package algorithms

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
)

// ProfileVersion is the version of the stored form of a Profile.
const ProfileVersion = 1

// Profile holds the algorithms that were measured to be fastest on one topology.
type Profile struct {
	Version int `json:"version"`
	Ranks   int `json:"ranks"`
	// Topology is as Topology.String gives it.
	Topology string  `json:"topology"`
	Entries  []Entry `json:"entries"`
}

// Entry is the fastest algorithm for one operation at one size.
type Entry struct {
	Op        string  `json:"op"`
	Bytes     int     `json:"bytes"`
	Algorithm string  `json:"algorithm"`
	Micros    float64 `json:"time_us"`
}

// ParseProfile reads a profile's JSON, and checks every entry.
func ParseProfile(data []byte) (*Profile, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	var header struct{ Version int }
	if err := json.Unmarshal(data, &header); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return nil, fmt.Errorf("it is not JSON in UTF-8: line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
		}
		return nil, errors.New(`it is not a JSON object with a whole number as its "version"`)
	}
	if header.Version != ProfileVersion {
		return nil, fmt.Errorf("it has format version %d, and this release reads version %d", header.Version, ProfileVersion)
	}
	p := &Profile{}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(p); err != nil {
		return nil, err
	}
	for i, e := range p.Entries {
		if _, err := e.algorithm(); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return p, nil
}

func (e Entry) algorithm() (*Algorithm, error) {
	op, err := ParseOperation(e.Op)
	if err != nil {
		return nil, err
	}
	if e.Bytes < 0 {
		return nil, fmt.Errorf("bytes is %d", e.Bytes)
	}
	return Find(op, e.Algorithm)
}

// Fits says why a profile does not apply to a topology.
func (p *Profile) Fits(t *Topology) error {
	if p.Ranks != len(t.Places) {
		return fmt.Errorf("the profile was measured on %d ranks, and this group has %d; make a new one with `muster tune`", p.Ranks, len(t.Places))
	}
	if here := t.String(); p.Topology != here {
		return fmt.Errorf("the profile was measured on %q, and this group is %q; make a new one with `muster tune`", p.Topology, here)
	}
	return nil
}

// reach is how many times larger or smaller than an entry a call may be, for the entry to apply.
const reach = 4

// lookUp returns the algorithm of the entry nearest in size to a call, or nil.
func (p *Profile) lookUp(call Call) (found *Algorithm) {
	nearest := math.Log(reach)
	for _, e := range p.Entries {
		distance := math.Abs(math.Log(float64(max(64, Class(e.Bytes))) / float64(max(64, call.Bytes))))
		if a, _ := e.algorithm(); a != nil && a.Op == call.Op && distance <= nearest {
			found, nearest = a, distance
		}
	}
	return found
}
