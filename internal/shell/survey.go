package shell

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/messages"
)

// A member that is stopped, or has no group yet, never answers. One that the user did not name gets less time.
const (
	namedWait = 10 * time.Second
	localWait = 3 * time.Second
)

// Survey returns the status from the member that is named. If none is, it returns that of each group
// with a member on this host that takes the secret, or failing that the one at the default address.
func Survey(ctx context.Context, config client.Config, calls int) ([]*messages.Status, error) {
	var local []string
	if strings.TrimSpace(config.Address) == "" && host.Variable("NODE") == "" {
		local = client.Local()
	}
	groups, skipped := askAll(ctx, config, local, calls)
	if len(groups) > 0 || ctx.Err() != nil {
		return groups, context.Cause(ctx)
	}
	status, err := ask(ctx, config, calls, namedWait)
	if err == nil {
		return []*messages.Status{status}, nil
	}
	if skipped != nil {
		err = fmt.Errorf("%w; none of the %d on this host answered either: %s", err, len(local), strings.TrimPrefix(skipped.Error(), "muster: "))
	}
	return nil, err
}

func ask(ctx context.Context, config client.Config, calls int, wait time.Duration) (*messages.Status, error) {
	ctx, cancel := within(ctx, wait)
	defer cancel()
	c, err := dial(ctx, config)
	if err != nil {
		return nil, err
	}
	defer func() { _ = c.Close() }()
	return c.Status(ctx, calls)
}

// askAll returns one status per view, from its lowest rank that answers, and why the first that did not was skipped.
func askAll(ctx context.Context, config client.Config, addresses []string, calls int) (groups []*messages.Status, skipped error) {
	groups, errs := make([]*messages.Status, len(addresses)), make([]error, len(addresses))
	var asking sync.WaitGroup
	for i, address := range addresses {
		one := config
		one.Address = address
		asking.Go(func() { groups[i], errs[i] = ask(ctx, one, calls, localWait) })
	}
	asking.Wait()
	groups = slices.DeleteFunc(groups, func(s *messages.Status) bool { return s == nil })
	slices.SortFunc(groups, func(a, b *messages.Status) int {
		return cmp.Or(cmp.Compare(viewKey(a), viewKey(b)), cmp.Compare(a.AskedRank, b.AskedRank))
	})
	return slices.CompactFunc(groups, func(a, b *messages.Status) bool { return viewKey(a) == viewKey(b) }), cmp.Or(errs...)
}

// viewKey is the same from every member of a view.
func viewKey(s *messages.Status) string {
	return fmt.Sprintf("%s\x00%x %010d", s.Job, s.Lineage, s.View)
}
