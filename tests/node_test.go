package tests

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/client"
	"github.com/muster/muster/messages"
)

const nodeSecret = "MUSTER_SECRET=a secret for the nodes"

// runningNode is the binary with no command.
type runningNode struct {
	*process
	address string
}

// runNodes returns the nodes by rank, once each has printed its ready line.
func runNodes(t *testing.T, size int, flags ...string) []runningNode {
	seed := freeAddress(t)
	nodes := make([]runningNode, size)
	for rank := range nodes {
		listen := map[bool]string{true: seed, false: "127.0.0.1:0"}[rank == size-1]
		args := append([]string{"--size", fmt.Sprint(size), "--rank", fmt.Sprint(rank), "--seeds", seed, "--listen", listen}, flags...)
		nodes[rank].process = start(t, exec.Command(program(t, "node"), args...), nodeSecret)
	}
	for rank := range nodes {
		nodes[rank].address = nodes[rank].expect(fmt.Sprintf(`ready: rank %d of %d at (\S+)\n`, rank, size))[1]
	}
	return nodes
}

// runClient plays a scenario in a process of its own, which joins no group but its own of one.
func (n runningNode) runClient(t *testing.T, s scenario, env ...string) *process {
	return startRank(t, s, append(env, nodeSecret, "MUSTER_NODE="+n.address)...)
}

// asker sends a request as an actor message, and waits for the reply.
type asker func(*messages.CollectiveRequest) (*messages.CollectiveResponse, error)

func clientScenario(name scenario, body func(c *client.Client, ask asker) error) scenario {
	return newScenario(name, func(ctx context.Context, _ *muster.Group) error {
		c, err := client.Dial(ctx, client.Config{})
		if err != nil {
			return err
		}
		return errors.Join(body(c, func(m *messages.CollectiveRequest) (*messages.CollectiveResponse, error) {
			reply, err := c.ActorSystem().Root.RequestFuture(c.PID(), m, 2*time.Minute).Result()
			if failure, failed := reply.(*messages.CollectiveError); failed {
				return nil, fmt.Errorf("%v: %w", failure.Code, failure)
			}
			response, _ := reply.(*messages.CollectiveResponse)
			return response, err
		}), c.Close())
	})
}

func sumOfBytes(data []byte) *messages.CollectiveRequest {
	return &messages.CollectiveRequest{Operation: messages.Operation_ALL_REDUCE, Type: messages.Type_UINT8, Reduction: messages.Reduction_SUM, Data: data}
}

func hasLength(data []byte, want int) error {
	if len(data) != want {
		return fmt.Errorf("got %d bytes, want %d", len(data), want)
	}
	return nil
}

var fourCalls = clientScenario("four calls as messages", func(c *client.Client, ask asker) error {
	size := parameter("BYTES")
	own := payload(c.Rank(), size)
	sum, err := ask(sumOfBytes(own))
	if err = errors.Join(err, hasLength(sum.GetData(), size), checkSum(sum.GetData(), c.Size())); err != nil {
		return err
	}
	broadcast := &messages.CollectiveRequest{Operation: messages.Operation_BROADCAST, Root: 1, Count: int64(size)}
	if c.Rank() == 1 {
		broadcast.Data = own
	}
	copied, err := ask(broadcast)
	if err = errors.Join(err, hasLength(copied.GetData(), size), checkPayload(copied.GetData(), 1)); err != nil {
		return err
	}
	gathered, err := ask(&messages.CollectiveRequest{Operation: messages.Operation_GATHER_V, Root: 2, Data: own[:size>>c.Rank()]})
	for rank, rest := 0, gathered.GetData(); err == nil && c.Rank() == 2 && rank < c.Size(); rank++ {
		part := rest[:gathered.Counts[rank]]
		rest, err = rest[len(part):], errors.Join(hasLength(part, size>>rank), checkPayload(part, rank))
	}
	_, passed := ask(&messages.CollectiveRequest{Operation: messages.Operation_BARRIER})
	return errors.Join(err, passed)
})

func clientsGetRightAnswers(t *testing.T, sizes ...int) {
	overTransports(t, func(t *testing.T, transport string) {
		nodes := runNodes(t, 3, "--transport", transport)
		for _, size := range sizes {
			var clients []*process
			for _, n := range nodes {
				clients = append(clients, n.runClient(t, fourCalls, with("BYTES", size), "MUSTER_TRANSPORT="+transport))
			}
			allSucceed(t, clients)
		}
	})
}

func TestClientsOfThreeNodesGetRightAnswers(t *testing.T) {
	clientsGetRightAnswers(t, 8, 100_000, 5<<20)
}

func TestHugeClientsOfThreeNodesGetRightAnswers(t *testing.T) {
	if os.Getenv("MUSTER_TEST_HUGE") != "1" {
		t.Skip("needs gigabytes; set MUSTER_TEST_HUGE=1")
	}
	clientsGetRightAnswers(t, 256<<20)
}

var namedSum = clientScenario("a named sum", func(c *client.Client, ask asker) error {
	m := sumOfBytes(payload(c.Rank(), 1<<20))
	m.Name = os.Getenv("MUSTER_TEST_NAME")
	sum, err := ask(m)
	return errors.Join(err, checkSum(sum.GetData(), c.Size()))
})

func (n runningNode) dial(t *testing.T) *client.Client {
	c, err := client.Dial(t.Context(), client.Config{Address: n.address, Secret: strings.TrimPrefix(nodeSecret, "MUSTER_SECRET=")})
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

// awaitCalls polls a node until its rank's status shows so many running calls, and finished ones.
func (n runningNode) awaitCalls(t *testing.T, running, finished int) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	c := n.dial(t)
	for {
		status, err := c.Status(ctx, 10)
		must(t, err)
		if own := status.Members[c.Rank()].Groups[0]; len(own.Running) == running && len(own.Finished) == finished {
			return
		}
	}
}

func TestAClientThatDiesFailsOnlyItsOwnCall(t *testing.T) {
	nodes := runNodes(t, 2)
	doomed, spared := nodes[0].runClient(t, namedSum, "MUSTER_TEST_NAME=a"), nodes[0].runClient(t, namedSum, "MUSTER_TEST_NAME=b")
	nodes[0].awaitCalls(t, 2, 0)
	doomed.signal(syscall.SIGKILL)
	nodes[0].awaitCalls(t, 1, 1)
	nodes[1].awaitCalls(t, 0, 0) // Its answer comes after the news of the failure.
	nodes[1].runClient(t, namedSum, "MUSTER_TEST_NAME=a").exits(1).expect(`ABORTED: .*failed on rank 0: .*its client went away`)
	allSucceed(t, []*process{spared, nodes[1].runClient(t, namedSum, "MUSTER_TEST_NAME=b")})
	allSucceed(t, []*process{nodes[0].runClient(t, namedSum, "MUSTER_TEST_NAME=a"), nodes[1].runClient(t, namedSum, "MUSTER_TEST_NAME=a")})
}

func TestSharedMemoryIsTheCallersAgainEvenIfItsNodeIsStopped(t *testing.T) {
	const size = 1 << 20
	nodes := runNodes(t, 2)
	c, other := nodes[0].dial(t), nodes[1].dial(t)
	for _, inPlace := range []bool{false, true} {
		memory := c.Alloc(2 * size)
		copy(memory, slices.Concat(payload(0, size), payload(5, size)))
		m := sumOfBytes(memory[:size])
		m.InPlace = inPlace
		nodes[0].signal(syscall.SIGSTOP)
		nodes[0].awaitStopped(t)
		short, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		if _, err := c.Call(short, m); err == nil {
			t.Fatal("a stopped node answered")
		}
		cancel()
		copy(memory, payload(7, size))
		nodes[0].signal(syscall.SIGCONT)
		// The node still makes the call, on the data that it was given.
		sum, err := other.Call(t.Context(), sumOfBytes(payload(1, size)))
		must(t, errors.Join(err, checkSum(sum.GetData(), 2), checkPayload(memory[:size], 7), checkPayload(memory[size:], 5)))
		c.Free(memory)
	}
}

func (n runningNode) awaitStopped(t *testing.T) {
	var status syscall.WaitStatus
	_, err := syscall.Wait4(n.cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
	must(t, err)
}

func TestFreeingTheMemoryOfACancelledCallDoesNoHarm(t *testing.T) {
	nodes := runNodes(t, 2)
	c := nodes[0].dial(t)
	for round := range 10 {
		m := sumOfBytes(c.Alloc(32 << 20))
		m.InPlace = true
		other := nodes[1].dial(t)
		answered := other.ActorSystem().Root.RequestFuture(other.PID(), sumOfBytes(make([]byte, len(m.Data))), time.Minute)
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Duration(4*round)*time.Millisecond, cancel)
		_, _ = c.Call(ctx, m)
		c.Free(m.Data)
		must(t, answered.Wait())
	}
	allSucceed(t, []*process{nodes[0].runClient(t, namedSum), nodes[1].runClient(t, namedSum)})
}

func fetch(t *testing.T, address, path string) string {
	response, err := http.Get("http://" + address + path)
	must(t, err)
	body, err := io.ReadAll(response.Body)
	must(t, errors.Join(err, response.Body.Close()))
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func TestANodeDrainsOnSIGTERM(t *testing.T) {
	nodes := runNodes(t, 2, "--http", "127.0.0.1:0")
	web := nodes[0].expect(`serving HTTP" address=(\S+)`)[1]
	waiting := nodes[0].runClient(t, namedSum)
	nodes[0].awaitCalls(t, 1, 0)
	if ready, metrics := fetch(t, web, "/readyz"), fetch(t, web, "/metrics"); ready != "200 ok\n" || !strings.Contains(metrics, `muster_calls_running{rank="0"} 1`) {
		t.Fatalf("%s%s", ready, metrics)
	}
	nodes[0].signal(syscall.SIGTERM)
	for fetch(t, web, "/readyz") != "503 leaving\n" {
	}
	nodes[0].runClient(t, namedSum).exits(1).expect(`CLOSED`)
	allSucceed(t, []*process{nodes[1].runClient(t, namedSum), waiting, nodes[0].process})
	nodes[1].runClient(t, namedSum).exits(1).expect(`PEER_LOST: .*lost rank 0 \(left the group\)`)
}

func TestANodeIsHealthyButNotReadyWhileItWaits(t *testing.T) {
	n := start(t, exec.Command(program(t, "node"), "--size", "2", "--listen", freeAddress(t)), nodeSecret, "MUSTER_HTTP=127.0.0.1:0")
	web := n.expect(`serving HTTP" address=(\S+)`)[1]
	if got := fetch(t, web, "/healthz") + fetch(t, web, "/readyz"); got != "200 ok\n503 waiting for the group\n" {
		t.Fatal(got)
	}
	n.signal(syscall.SIGTERM)
	n.exits(1).expect(`found 1 of 2 members`)
}

var storeAfterDeath = newScenario("the store after its holder's death", func(ctx context.Context, g *muster.Group) error {
	if err := g.Store().Set(ctx, "key", []byte("value")); err != nil {
		return err
	}
	pause()
	present, err := g.Store().Check(ctx, "key")
	return fmt.Errorf("present %v, error %w", present, err)
})

func TestALostStoreIsAnErrorAndNeverEmpty(t *testing.T) {
	ranks := startRanks(t, 4, "shm", storeAfterDeath)
	for _, p := range ranks {
		p.expect("paused")
	}
	ranks[0].signal(syscall.SIGKILL)
	ranks[0].exits(-1)
	for rank := 3; rank > 0; rank-- {
		ranks[rank].resume()
		ranks[rank].exits(1).expect(`present \[\], error muster: the store is lost`)
	}
}
