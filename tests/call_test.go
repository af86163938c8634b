package tests

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/messages"
)

// site is three members, as a shell on each of their hosts sees them.
type site struct {
	t                  *testing.T
	secret, secretFile string
	addresses          []string
	members            []*process
}

// newSite starts nothing.
func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{t: t, secret: rand.Text(), secretFile: filepath.Join(t.TempDir(), "secret")}
	must(t, os.WriteFile(s.secretFile, []byte(s.secret+"\r\n"), 0o600))
	s.addresses = []string{freeAddress(t), freeAddress(t), freeAddress(t)}
	return s
}

func (s *site) variables(rank int) []string {
	return []string{
		"MUSTER_SIZE=3", fmt.Sprint("MUSTER_RANK=", rank), "MUSTER_SECRET=" + s.secret,
		"MUSTER_SEEDS=" + s.addresses[0], "MUSTER_LISTEN=" + s.addresses[rank],
	}
}

func (s *site) startNodes() *site {
	s.t.Helper()
	for rank := range s.addresses {
		s.members = append(s.members, start(s.t, exec.Command(program(s.t, "node")), s.variables(rank)...))
	}
	for _, node := range s.members {
		node.expect("^muster: ready")
	}
	return s
}

// run starts a command against one member. The line is split at spaces, and the arguments are not.
func (s *site) run(rank int, line string, args ...string) *process {
	s.t.Helper()
	return startMuster(s.t, slices.Concat(strings.Fields(line), args, []string{"--node", s.addresses[rank], "--secret-file", s.secretFile})...)
}

// each runs a command on every rank, with that rank's own last argument if there are any.
func (s *site) each(line string, last ...string) (all []*process) {
	s.t.Helper()
	for rank := range s.addresses {
		all = append(all, s.run(rank, line, last[min(rank, len(last)):min(rank+1, len(last))]...))
	}
	return all
}

// awaitRunning waits until a rank is in a call whose title has some text.
func (s *site) awaitRunning(rank int, title string) {
	s.t.Helper()
	c, err := client.Dial(s.t.Context(), client.Config{Address: s.addresses[rank], Secret: s.secret})
	must(s.t, err)
	defer func() { _ = c.Close() }()
	for start := time.Now(); time.Since(start) < patience; time.Sleep(5 * time.Millisecond) {
		status, err := c.Status(s.t.Context(), 1)
		must(s.t, err)
		if slices.ContainsFunc(status.Members[rank].Groups[0].Running, func(c *messages.CallStatus) bool { return strings.Contains(c.Title, title) }) {
			return
		}
	}
	s.t.Fatalf("rank %d never got to %s", rank, title)
}

func allPrint(t *testing.T, all []*process, want string) {
	t.Helper()
	for rank, p := range all {
		if got := p.exits(0).output(); got != want {
			t.Errorf("rank %d printed %q, want %q", rank, got, want)
		}
	}
}

func allFailWith(t *testing.T, all []*process, pattern string) {
	t.Helper()
	for _, p := range all {
		p.exits(1).expect(`\Amuster: .*` + pattern + `.*\n\z`)
	}
}

func TestCallWaitsForItsNodeToStart(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	early := s.each("call barrier")
	s.startNodes()
	allPrint(t, early, "")
}

func TestCallReducesAndGathers(t *testing.T) {
	t.Parallel()
	s := newSite(t).startNodes()
	for line, want := range map[string]string{
		"call sum -1 2.5 1e7":                    "-3 7.5 30000000 3\n",
		"call --name -1 min -.5":                 "-0.5 -2\n",
		"call max":                               "4\n",
		"call prod":                              "-8\n",
		"call avg":                               "1\n",
		"call sum --type int64 9007199254740993": "27021597764222979 3\n",
	} {
		allPrint(t, s.each(line, "1", "-2", "4"), want)
	}
	piped := s.each("call sum")
	for rank, input := range []string{"\ufeff1\r\n2\r\n3\r\n", "1,2,3", " 1, 2.5\t3\n\n"} {
		_, err := io.WriteString(piped[rank].stdin, input)
		must(t, err)
		must(t, piped[rank].stdin.(io.Closer).Close())
	}
	allPrint(t, piped, "3 6.5 9\n")
	allPrint(t, s.each("call gather", "é b", "", "\x1b[2J\n\xff"), "é b\n\n"+`\x1b[2J\n\xff`+"\n")
}

func TestCallFailsOnEveryRankAndStaysInStep(t *testing.T) {
	t.Parallel()
	s := newSite(t).startNodes()
	bad := s.each("call sum", "1", "9007199254740993", "3")
	allFailWith(t, bad[1:2], `"9007199254740993" .*--type int64`)
	allFailWith(t, without(bad, 1), "failed on rank 1: .*9007199254740993")
	allFailWith(t, s.each("call sum", "1", "1 2", "3"), "disagree on count")
	allFailWith(t, []*process{s.run(1, "call barrier --name alone --timeout 300ms")}, "missing ranks 0, 2")

	interrupted := s.run(0, "call barrier")
	s.awaitRunning(0, "barrier")
	interrupted.signal(os.Interrupt)
	allFailWith(t, []*process{interrupted}, "cancelled: interrupt")
	allFailWith(t, []*process{s.run(1, "call barrier"), s.run(2, "call barrier")}, "failed on rank 0")
	allPrint(t, s.each("call sum 1"), "3\n")
}

func TestCallRefusesBadArguments(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	nobody := s.run(0, "call barrier")
	for line, pattern := range map[string]string{
		"call":                       "call needs one of",
		"call add 1":                 `"add"`,
		"call barrier now":           "takes no arguments",
		"call barrier --timeout 3":   `--timeout is "3"`,
		"call barrier --timeout -3s": "cannot be negative",
		"call sum --type int8 1":     "float64 or int64",
		"call sum -x":                "unknown shorthand",
		"call gather a b":            "takes one TEXT",
		"call broadcast":             "takes one FILE",
		"status --calls 0":           "at least 1",
	} {
		allFailWith(t, []*process{s.run(0, line)}, pattern)
	}
	allFailWith(t, []*process{nobody}, "connection refused; start a node")
}

// filePaths returns a path for each rank, in a folder of its own. The root's holds so many bytes.
func filePaths(t *testing.T, root, size int) (paths []string) {
	t.Helper()
	for range 3 {
		paths = append(paths, filepath.Join(t.TempDir(), "a file"))
	}
	must(t, os.WriteFile(paths[root], payload(0, size), 0o600))
	must(t, os.Chmod(paths[root], 0o751))
	return paths
}

func folderHolds(t *testing.T, path string, files int) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(path))
	if must(t, err); len(entries) != files {
		t.Errorf("the folder of %s holds %v, want %d files", path, entries, files)
	}
}

func TestCallBroadcastCopiesAFile(t *testing.T) {
	t.Parallel()
	s := newSite(t).startNodes()
	for _, size := range []int{0, 8 << 20, 16<<20 + 1} {
		paths, want := filePaths(t, 1, size), payload(0, size)
		must(t, os.WriteFile(paths[2], []byte("stale"), 0o400))
		for rank, p := range s.each("call broadcast --root 1", paths...) {
			allPrint(t, []*process{p}, fmt.Sprintf("%x  %s\n", sha256.Sum256(want), paths[rank]))
			got, err := os.ReadFile(paths[rank])
			must(t, err)
			info, err := os.Stat(paths[rank])
			if must(t, err); !bytes.Equal(got, want) || info.Mode() != 0o751 {
				t.Errorf("rank %d has a wrong copy of %d bytes, with mode %v", rank, size, info.Mode())
			}
			folderHolds(t, paths[rank], 1)
		}
	}
}

func TestCallBroadcastToASharedPath(t *testing.T) {
	t.Parallel()
	s, paths := newSite(t).startNodes(), filePaths(t, 0, 1000)
	before, err := os.Stat(paths[0])
	must(t, err)
	for _, shared := range paths[:2] {
		allSucceed(t, s.each("call broadcast", paths[0], shared, shared))
		got, err := os.ReadFile(shared)
		if must(t, err); !bytes.Equal(got, payload(0, 1000)) {
			t.Errorf("%s is harmed", shared)
		}
		folderHolds(t, shared, 1)
	}
	if after, err := os.Stat(paths[0]); err != nil || !os.SameFile(before, after) {
		t.Errorf("the root's file was replaced: %v", err)
	}
}

func TestCallBroadcastNamesTheRankThatCannot(t *testing.T) {
	t.Parallel()
	s, paths := newSite(t).startNodes(), filePaths(t, 0, 1000)
	allFailWith(t, s.each("call broadcast", paths[0]+"\x1b", paths[1], paths[2]), `rank 0: cannot read ".*\\x1b": no such file`)
	allFailWith(t, s.each("call broadcast", paths[0], paths[1], paths[2]+"/below"), "rank 2: cannot write .*no such file")
	allFailWith(t, s.each("call broadcast", paths[0], t.TempDir(), paths[2]), "rank 1: cannot write .*not a regular file")
	allFailWith(t, s.each("call broadcast --root 3", paths...), "--root 3 is not a rank")
	allFailWith(t, []*process{
		s.run(0, "call broadcast", paths[0]), s.run(1, "call broadcast", paths[1]), s.run(2, "call broadcast --root 1", paths[2]),
	}, "disagree on --root: ranks 0-1: 0; rank 2: 1")
	folderHolds(t, paths[1], 0)
	folderHolds(t, paths[2], 0)
}

func TestCallBroadcastThatIsCutShortLeavesNoFile(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags   string
		cut     func(t *testing.T, victim *process, source string)
		status  int
		pattern string
		drafts  int
	}{
		"killed":      {"--timeout 2s", func(_ *testing.T, p *process, _ string) { p.signal(syscall.SIGKILL) }, signalled, "missing rank 2", 1},
		"interrupted": {"", func(_ *testing.T, p *process, _ string) { p.signal(os.Interrupt) }, 1, "rank 2: interrupt", 0},
		"source shrinks": {
			"", func(t *testing.T, _ *process, source string) { must(t, os.Truncate(source, 20<<20)) }, 1, "rank 0: cannot read .*it changed", 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, paths := newSite(t).startNodes(), filePaths(t, 0, 1)
			must(t, os.Truncate(paths[0], 1<<30))
			// The victim's node makes the first call for it, so the others get as far as the second.
			victim := s.run(2, "call broadcast", paths[2])
			s.awaitRunning(2, "#1")
			victim.signal(syscall.SIGSTOP)
			others := []*process{s.run(0, "call broadcast "+c.flags, paths[0]), s.run(1, "call broadcast "+c.flags, paths[1])}
			s.awaitRunning(0, "file-")
			c.cut(t, victim, paths[0])
			_ = victim.cmd.Process.Signal(syscall.SIGCONT) // It may be dead.

			victim.exits(c.status)
			allFailWith(t, others, c.pattern)
			folderHolds(t, paths[1], 0)
			folderHolds(t, paths[2], c.drafts)
			if _, err := os.Stat(paths[2]); err == nil {
				t.Error("the victim has a file under the final name")
			}
			allPrint(t, s.each("call sum 1"), "3\n")
		})
	}
}

func TestActorsExample(t *testing.T) {
	t.Parallel()
	s, example := newSite(t).startNodes(), filepath.Join(t.TempDir(), "actors")
	must(t, goCommand("..", nil, "build", "-buildvcs=false", "-o", example, "./examples/actors"))
	var all []*process
	for _, address := range s.addresses {
		all = append(all, start(t, exec.Command(example), "MUSTER_NODE="+address, "MUSTER_SECRET="+s.secret))
	}
	for rank, gathered := range []string{"[0 1 1 2 2 2]", "[]", "[]"} {
		who := fmt.Sprintf("rank %d: ", rank)
		hasLines(t, &all[rank].exits(0).stdout, who+"ALL_REDUCE gave [3 3]", who+"BROADCAST gave [42]", who+"GATHER_V gave "+gathered, who+"BARRIER gave []")
	}
}
