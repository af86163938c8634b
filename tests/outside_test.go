package tests

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOutsideModuleBuildsWithoutCgoAndRuns(t *testing.T) {
	t.Parallel()
	const module = "github.com/muster/muster"
	root, err := filepath.Abs("..")
	must(t, err)
	dir := t.TempDir()
	// Muster's own requirements stand in for `go mod tidy`, which needs the network.
	for _, path := range []string{"../go.mod", "../go.sum", "testdata/outside/main.go"} {
		text, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, filepath.Base(path)), text, 0o600))
	}
	must(t, goCommand(dir, nil, "mod", "edit", "-module=example.com/outside", "-require="+module+"@v0.0.0", "-replace="+module+"="+root))
	must(t, goCommand(dir, []string{"CGO_ENABLED=0"}, "build", "-buildvcs=false"))

	p := startMuster(t, "run", "-n", "3", "--", filepath.Join(dir, "outside")).exits(0)
	hasLines(t, &p.stdout, "[0] [1 10] [[] [1] [1 10]]", "[1] [1 10] []", "[2] [1 10] []")
}
