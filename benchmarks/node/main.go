// Command node times a 16 MiB all-reduce through a node on the same host, by the method of `muster bench`.
// Each rank starts its own node: muster run -n 2 -- go run ./benchmarks/node ./muster
package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/messages"
)

const size, batches, calls = 16 << 20, 5, 4

func main() {
	if len(os.Args) != 2 {
		log.Fatal("give the path of the muster binary")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, binary string) error {
	node := exec.Command(binary, "--listen", "127.0.0.1:0")
	output, _ := node.StdoutPipe()
	if err := node.Start(); err != nil {
		return err
	}
	defer func() { _ = errors.Join(node.Process.Signal(os.Interrupt), node.Wait()) }()
	ready, err := bufio.NewReader(output).ReadString('\n')
	if err != nil {
		return fmt.Errorf("the node did not start: %w", err)
	}
	c, err := client.Dial(ctx, client.Config{Address: ready[strings.LastIndex(ready, " "):]})
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	shared := c.Alloc(size)
	defer c.Free(shared)
	for i, name := range []string{"plain", "in place", "Alloc, in place"} {
		median, err := measure(ctx, c, [][]byte{make([]byte, size), make([]byte, size), shared}[i], i > 0)
		if err != nil {
			return err
		}
		if c.Rank() == 0 {
			fmt.Printf("%-16s %6d us\n", name, median.Microseconds())
		}
	}
	return nil
}

func measure(ctx context.Context, c *client.Client, data []byte, inPlace bool) (median time.Duration, err error) {
	call := func(request *messages.CollectiveRequest) (data []byte) {
		response, failure := c.Call(ctx, request)
		err = errors.Join(err, failure)
		return response.GetData()
	}
	floats := func(value int) []byte {
		one, _ := binary.Append(nil, binary.LittleEndian, float32(value))
		return slices.Repeat(one, size/len(one))
	}
	fresh, want := floats(1), floats(c.Size())
	var times []time.Duration
	for batch := 0; batch <= batches && err == nil; batch++ {
		var spent time.Duration
		var sum []byte
		for range calls {
			copy(data, fresh)
			call(&messages.CollectiveRequest{Operation: messages.Operation_BARRIER})
			start := time.Now()
			sum = call(&messages.CollectiveRequest{
				Operation: messages.Operation_ALL_REDUCE, Type: messages.Type_FLOAT32, Reduction: messages.Reduction_SUM, Data: data, InPlace: inPlace,
			})
			spent += time.Since(start) / calls
		}
		slowest := call(&messages.CollectiveRequest{
			Operation: messages.Operation_ALL_REDUCE, Type: messages.Type_INT64, Reduction: messages.Reduction_MAX,
			Data: binary.LittleEndian.AppendUint64(nil, uint64(spent)),
		})
		if err != nil || !slices.Equal(sum, want) {
			return 0, errors.Join(err, errors.New("the sum is wrong"))
		}
		times = append(times, time.Duration(binary.LittleEndian.Uint64(slowest)))
	}
	slices.Sort(times[1:]) // The first batch is a warm-up.
	return times[1+batches/2], nil
}
