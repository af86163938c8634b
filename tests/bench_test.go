package tests

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/bench"
)

// forEachBench runs every operation, and gives check the sizes that should have a row.
func forEachBench(t *testing.T, check func(t *testing.T, p *process, op string, sizes []int), flags ...string) {
	for _, op := range bench.Ops() {
		t.Run(op, func(t *testing.T) {
			sizes := []int{64, 1 << 20}
			if op == "barrier" {
				sizes = []int{0}
			}
			p := startMuster(t, append([]string{"bench", op, "--ranks", "3", "--sizes", "64,1M"}, flags...)...)
			check(t, p.exits(0), op, sizes)
		})
	}
}

func TestBenchPrintsColumns(t *testing.T) {
	t.Parallel()
	forEachBench(t, func(_ *testing.T, p *process, op string, sizes []int) {
		table := `\A# ` + op + ` on 3 ranks\n# +size +count +type +time +algbw +busbw +#wrong\n#.*\n`
		for _, size := range sizes {
			table += fmt.Sprintf(` +%d +%d +float32( +\d+\.\d\d){3} +0\n`, size, size/4)
		}
		p.expect(table + `\z`)
	})
}

func TestBenchPrintsJSON(t *testing.T) {
	t.Parallel()
	overTransports(t, func(t *testing.T, transport string) {
		forEachBench(t, checkJSONRows, "--json", "--transport", transport)
	})
}

func checkJSONRows(t *testing.T, p *process, op string, sizes []int) {
	lines := slices.Collect(strings.Lines(p.stdout.String()))
	if len(lines) != len(sizes) {
		t.Fatalf("got %d lines, want %d", len(lines), len(sizes))
	}
	for i, line := range lines {
		var row map[string]any // Not bench.Row, so that a renamed key shows.
		must(t, json.Unmarshal([]byte(line), &row))
		micros, _ := row["time_us"].(float64)
		if row["op"] != op || row["bytes"] != float64(sizes[i]) || row["wrong"] != 0.0 || micros <= 0 {
			t.Errorf("got %v, want a timed %s of %d bytes with nothing wrong", row, op, sizes[i])
		}
	}
}

func TestBenchRefusesBadArguments(t *testing.T) {
	t.Parallel()
	refuses(t, map[string]string{
		"bench":                              "needs one operation of: allreduce",
		"bench shuffle":                      `no operation "shuffle"`,
		"bench allreduce --ranks 0":          "cannot run 0 ranks",
		"bench allreduce --sizes 1K,lots":    `--sizes: "lots" is not a size`,
		"bench allreduce --sizes=-1":         `--sizes: "-1" is not a size`,
		"bench allreduce --sizes=":           "--sizes is empty",
		"bench allreduce --sizes 1T":         "over the limit",
		"bench allreduce --transport pigeon": `--transport is "pigeon", and must be shm or tcp`,
		"bench allreduce --buffers fancy":    `--buffers is "fancy", and must be plain`,
		"bench allreduce --speed 11":         "unknown flag: --speed",
	})
	// Only the ranks' planners know the algorithms, so this error comes from them.
	startMuster(t, "bench", "allreduce", "--sizes", "64", "--algorithm", "guess").exits(1).expect(`algorithm.*"guess"`)
}
