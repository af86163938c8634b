package algorithms

// Explanation is a plan, with what it was chosen from.
type Explanation struct {
	Algorithm  string      `json:"algorithm"`
	Source     Source      `json:"source"`
	Reason     string      `json:"reason"`
	ChunkSize  int         `json:"chunk_size"`
	Channels   int         `json:"channels"`
	Rails      int         `json:"rails"`
	Candidates []Candidate `json:"candidates"`
}

// Candidate is one algorithm's cost for a call.
type Candidate struct {
	Algorithm string `json:"algorithm"`
	// Unfit, if set, says why the algorithm cannot run the call.
	Unfit string `json:"unfit,omitempty"`
	// Note, if set, says why the model would pass it over whatever its estimate.
	Note string `json:"note,omitempty"`
	// Rounds is the longest chain of transfers. Sends and Bytes are the most that one rank sends.
	Rounds int     `json:"rounds"`
	Sends  int     `json:"sends"`
	Bytes  int     `json:"bytes"`
	Micros float64 `json:"estimate_us"`
}

var reasons = map[Source]string{
	Forced:   "it was forced",
	Measured: "the profile has it as the fastest near this size",
	Modelled: "the model gives it the lowest estimate",
}

// Explain plans a call, and costs every algorithm of its operation.
func (p *Planner) Explain(call Call) (*Explanation, error) {
	chosen, err := p.Plan(call)
	if err != nil {
		return nil, err
	}
	e := &Explanation{
		Algorithm: chosen.Algorithm.Name, Source: chosen.Source, Reason: reasons[chosen.Source],
		ChunkSize: chosen.ChunkSize, Channels: chosen.Channels, Rails: chosen.Rails,
	}
	for _, a := range For(call.Op) {
		e.Candidates = append(e.Candidates, p.candidate(a, call))
	}
	return e, nil
}

func (p *Planner) candidate(a *Algorithm, call Call) Candidate {
	if err := p.fit(a, call); err != nil {
		return Candidate{Algorithm: a.Name, Unfit: err.Error()}
	}
	plan := p.plan(a, call, Modelled)
	cost := p.Cost(plan)
	return Candidate{
		Algorithm: a.Name, Note: p.drawback(a, call),
		Rounds: cost.Rounds, Sends: cost.Sends, Bytes: cost.Bytes(call), Micros: float64(plan.Estimate) / 1e3,
	}
}
