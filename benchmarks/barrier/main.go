// Barrier joins a group, and prints when it left its first barrier, in microseconds
// since the epoch. benchmarks/start times it against peers/mpi_barrier.c.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/muster/muster"
)

func main() {
	ctx := context.Background()
	g, err := muster.Join(ctx, muster.FromEnv())
	if err != nil {
		log.Fatal(err)
	}
	err = muster.Barrier(ctx, g)
	passed := time.Now()
	if err = errors.Join(err, g.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Println("passed", g.Size(), passed.UnixMicro())
}
