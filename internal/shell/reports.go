package shell

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/messages"
)

// report is what a rank tells all others between the steps of a file's broadcast.
type report struct {
	Problem string `json:",omitempty"`
	// Root and Identity are in every rank's first report.
	Root     int    `json:",omitempty"`
	Identity string `json:",omitempty"`
	// Name, Size and Mode are in the root's first. Name is that of all later calls.
	Name string      `json:",omitempty"`
	Size int64       `json:",omitempty"`
	Mode fs.FileMode `json:",omitempty"`
	// Checksum follows the last piece.
	Checksum string `json:",omitempty"`
}

// exchange returns every rank's report.
func (c Caller) exchange(ctx context.Context, own report, problem error) ([]report, error) {
	if problem != nil {
		own.Problem = problem.Error()
	}
	encoded, err := json.Marshal(own)
	if err != nil {
		return nil, err
	}
	// The type differs from Gather's, so that the two commands cannot pair up.
	parts, err := c.gather(ctx, messages.Type_INT8, encoded)
	if err != nil {
		return nil, err
	}
	reports := make([]report, len(parts))
	for rank, part := range parts {
		if json.Unmarshal([]byte(part), &reports[rank]) != nil {
			return nil, fmt.Errorf("rank %d made a call that is no broadcast of a file", rank)
		}
	}
	return reports, nil
}

// problems names the ranks that have one.
func problems(reports []report) error {
	if opinions := opinionsOf(reports, func(r report) string { return r.Problem }); opinions != nil {
		return fmt.Errorf("broadcast failed on %s", strings.Join(opinions, "; "))
	}
	return nil
}

// unanimous says who holds what, if the ranks differ on a field.
func unanimous(reports []report, field string, value func(report) string) error {
	if opinions := opinionsOf(reports, value); len(opinions) > 1 {
		return fmt.Errorf("broadcast failed: ranks disagree on %s: %s", field, strings.Join(opinions, "; "))
	}
	return nil
}

// opinionsOf lists each value that is not empty, after the ranks that hold it.
func opinionsOf[T any](byRank []T, value func(T) string) (opinions []string) {
	var values []string
	holders := make(map[string][]int)
	for rank, r := range byRank {
		if v := value(r); v != "" {
			if !slices.Contains(values, v) {
				values = append(values, v)
			}
			holders[v] = append(holders[v], rank)
		}
	}
	for _, v := range values {
		opinions = append(opinions, algorithms.RankList(holders[v])+": "+v)
	}
	return opinions
}
