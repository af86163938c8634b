package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func runSim(args string) error {
	cmd := simCommand()
	cmd.SetArgs(strings.Fields(args))
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	return cmd.Execute()
}

func TestSimRefusesBadFlags(t *testing.T) {
	for args, text := range map[string]string{
		"--seeds 0":         "at least 1",
		"--ranks 0":         "from 1 to 2048",
		"--seeds 2 --trace": "one seed",
		"--timeline " + filepath.Join(t.TempDir(), "absent", "run.json"): "--timeline",
		"predict":                             "one operation",
		"predict allreduce --gbps 0":          "--gbps",
		"predict allreduce --hosts 0/2":       "--hosts",
		"predict allreduce --size 3G":         "must not exceed",
		"predict allreduce --algorithm magic": "has no algorithm",
	} {
		if err := runSim(args); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("muster sim %s: got error %v, want one with %q", args, err, text)
		}
	}
}

func TestSimWritesATimeline(t *testing.T) {
	for _, command := range []string{"--seed 3", "predict allreduce"} {
		path := filepath.Join(t.TempDir(), "run.json")
		err := runSim(command + " --timeline " + path)
		if text, _ := os.ReadFile(path); err != nil || !strings.Contains(string(text), `"muster.Join"`) {
			t.Errorf("muster sim %s wrote %d bytes: %v", command, len(text), err)
		}
	}
}
