package tests

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestPlanSaysWhatItChoseAndWhy(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"allreduce -n 8 --hosts 0,2,4,6/1,3,5,7 --cores 4 --size 64M": `chosen: hierarchical, because the model(?s:.*)\nring +14 +14 +112 MiB`,
		"allreduce -n 4 --algorithm RING --json":                      `"algorithm":"ring","source":"forced"`,
		"allreduce -n 4 --reproducible":                               `\nring .*does not give reproducible bits`,
	} {
		startMuster(t, strings.Fields("plan "+args)...).exits(0).expect(want)
	}
	for args, want := range map[string]string{
		"allreduce -n 4 --hierarchy 0,1/3":        `rank 2 is in no group`,
		"allreduce -n 4 --algorithm hierarchical": `needs two groups or more`,
		"allreduce --type float32 --reduction or": `or of float32 has no meaning`,
	} {
		startMuster(t, strings.Fields("plan "+args)...).exits(1).expect(want)
	}
}

func TestATunedProfileServesOnlyItsOwnTopology(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "profile.json")
	tuned := startMuster(t, "tune", "--ops", "allreduce", "--sizes", "1K", "--out", path).exits(0)
	fastest := tuned.expect(`\nallreduce +1024 +(\S+)`)[1]
	startMuster(t, "plan", "allreduce", "--size", "1K", "--profile", path).exits(0).expect("chosen: " + fastest + ", because the profile")
	bench := func(ranks string) *process {
		return startMuster(t, "run", "-n", ranks, "env", "MUSTER_PROFILE="+path, program(t, "node"), "bench", "allreduce", "--join", "--json", "--sizes", "1K")
	}
	bench("2").exits(0).expect(`"algorithm":"` + fastest + `"`)
	bench("3").exits(1).expect("the profile was measured on 2 ranks, and this group has 3")
}
