// Outside stands for a user's program, in a module of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/muster/muster"
)

func main() {
	g, err := muster.Join(context.Background(), muster.FromEnv())
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(work(context.Background(), g), g.Close()); err != nil {
		log.Fatal(err)
	}
}

func work(ctx context.Context, g *muster.Group) error {
	values := []float32{float32(g.Rank()), 10}
	if err := muster.AllReduce(ctx, g, values, values, muster.Avg); err != nil {
		return err
	}
	parts, err := muster.GatherV(ctx, g, values[:g.Rank()], 0)
	fmt.Println(values, parts)
	return err
}
