package tests

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster"
)

// sumInTenGroups links every two ranks in every group, so links that were not shared would take 310 descriptors.
var sumInTenGroups = newScenario("sum-in-ten-groups", func(ctx context.Context, g *muster.Group) error {
	for shift := range 10 {
		group, err := g.Split(ctx, 0, (g.Rank()+shift)%g.Size())
		if err != nil {
			return err
		}
		if err := sumOverEveryLink(ctx, group); err != nil {
			return err
		}
	}
	return muster.Barrier(ctx, g)
})

// withOpenFiles sets the hard limit too, since Go raises the soft one to that.
func withOpenFiles(limit int) wrapper {
	return wrapper{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, limit), "sh"}
}

func TestTenGroupsOf32RanksFitIn128Descriptors(t *testing.T) {
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			allSucceed(t, withOpenFiles(128).startRanks(t, 32, transport, sumInTenGroups))
		})
	}
}

func TestTooFewDescriptorsSaysHowManyAreNeeded(t *testing.T) {
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			var errs strings.Builder
			for _, p := range append(withOpenFiles(32), "env", "MUSTER_LOG=warn").startRanks(t, 32, transport, sumInTenGroups) {
				errs.WriteString(p.exits(1).stderr.String())
			}
			// A rank that ran out says so, in its error or its log. Others may only have seen it go.
			if want := "a member of a group of 32 can need 64 descriptors"; !strings.Contains(errs.String(), want) {
				t.Errorf("no rank says %q", want)
			}
		})
	}
}
