package tests

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// binaries is the folder of the programs built for this run.
var binaries string

var buildOnce = sync.OnceValue(func() error {
	// go test reuses a result until a file that the test itself looked at changes.
	for _, dir := range []string{"../cmd", "../examples", "../internal"} {
		if err := filepath.WalkDir(dir, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return err
		}
	}
	return goCommand("..", nil, "build", "-buildvcs=false", "-o", binaries, "./cmd/node", "./examples/hello", "./examples/train")
})

// program returns the path of one of the repository's programs, built from source.
func program(t *testing.T, name string) string {
	t.Helper()
	must(t, buildOnce())
	return filepath.Join(binaries, name)
}

func startMuster(t *testing.T, args ...string) *process {
	t.Helper()
	return start(t, exec.Command(program(t, "node"), args...))
}

// goCommand runs the go command with no network, and no time limit, since the cache may be cold.
func goCommand(dir string, env []string, args ...string) error {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = dir, append(append(os.Environ(), "GOPROXY=off", "GOWORK=off"), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, output)
	}
	return nil
}
