package tests

import (
	"context"
	"fmt"

	"github.com/muster/muster"
)

// noise is byte i of rank 0's payload. It has no short period, so a misplaced chunk shows.
func noise(i int) byte { return byte(uint64(i) * 0x9e3779b97f4a7c15 >> 56) }

// payload returns a rank's input: the noise times an odd weight of its own.
func payload(rank, size int) []byte {
	buf := make([]byte, size)
	for i := range buf {
		buf[i] = noise(i) * weight(rank)
	}
	return buf
}

func weight(rank int) byte { return byte(2*rank + 1) }

func checkPayload(got []byte, rank int) error { return checkNoise(got, weight(rank)) }

// checkSum checks the sum of all ranks' payloads. The first n odd numbers add up to n².
func checkSum(got []byte, ranks int) error { return checkNoise(got, byte(ranks*ranks)) }

func checkNoise(got []byte, times byte) error {
	for i, b := range got {
		if want := noise(i) * times; b != want {
			return fmt.Errorf("byte %d of %d is %d, want %d", i, len(got), b, want)
		}
	}
	return nil
}

// sumPayloads all-reduces the ranks' payloads into dst, and checks the result.
func sumPayloads(ctx context.Context, g *muster.Group, dst []byte) error {
	if err := muster.AllReduce(ctx, g, dst, payload(g.Rank(), len(dst)), muster.Sum); err != nil {
		return err
	}
	return checkSum(dst, g.Size())
}
