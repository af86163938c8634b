// Hello sums a number from every rank. Run it with `muster run -n 4 -- go run ./examples/hello`.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/muster/muster"
)

func main() {
	ctx := context.Background()
	g, err := muster.Join(ctx, muster.FromEnv())
	if err != nil {
		log.Fatal(err)
	}
	sum := []int{g.Rank() + 1}
	err = muster.AllReduce(ctx, g, sum, sum, muster.Sum)
	if err = errors.Join(err, g.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("rank %d of %d: the sum is %d\n", g.Rank(), g.Size(), sum[0])
}
