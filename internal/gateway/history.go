package gateway

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/messages"
)

// KeptViews is how many views back a member can say which ranks have been lost.
const KeptViews = 64

// History is the views that a member has entered. It keeps each request to the view that its
// sender knows: calls are counted afresh in each, so a retry from an older one could pair with
// another rank's next call.
type History struct {
	mu      sync.Mutex
	latest  *Gateway
	views   []*messages.ViewSummary // the oldest first
	entered chan struct{}           // closed and replaced with each view
}

// NewHistory returns the history of a member that has no view yet.
func NewHistory() *History { return &History{entered: make(chan struct{})} }

// GatewayOf returns a gateway to a group, which refuses requests once a later view has been entered.
func (h *History) GatewayOf(g *actors.Group) *Gateway {
	if latest := h.current(); latest != nil && latest.group == g {
		return latest
	}
	return &Gateway{group: g, view: summarize(g), history: h}
}

// Enter takes the whole group of a newer view than any before.
func (h *History) Enter(g *actors.Group) {
	gw := h.GatewayOf(g)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.latest, h.views = gw, append(h.views[max(0, len(h.views)-KeptViews):], gw.view)
	close(h.entered)
	h.entered = make(chan struct{})
}

func (h *History) snapshot() (latest *Gateway, views []*messages.ViewSummary, entered <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.latest, h.views, h.entered
}

func (h *History) current() *Gateway {
	latest, _, _ := h.snapshot()
	return latest
}

// after waits for a view that is later than the one known.
func (h *History) after(ctx context.Context, known uint32) (*messages.ViewSummary, error) {
	for {
		latest, _, entered := h.snapshot()
		if latest.view.Number > known {
			return latest.view, nil
		}
		select {
		case <-entered:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// route returns the gateway for the request of a client that knows some view, or why there is none.
// If that view ends meanwhile, the call fails in it.
func (h *History) route(known uint32, m *messages.CollectiveRequest) (*Gateway, *messages.CollectiveError) {
	latest, views, _ := h.snapshot()
	return latest, refusal(find(views, cmp.Or(m.View, known)), min(known, latest.view.Number), views)
}

// find returns a view with no members if it is not kept.
func find(views []*messages.ViewSummary, number uint32) *messages.ViewSummary {
	if i := slices.IndexFunc(views, func(v *messages.ViewSummary) bool { return v.Number == number }); i >= 0 {
		return views[i]
	}
	return &messages.ViewSummary{Number: number}
}

// checkView is route for a request that is sent straight to a group, which may be a subgroup.
func (gw *Gateway) checkView(m *messages.CollectiveRequest) *messages.CollectiveError {
	_, views, _ := gw.history.snapshot()
	meant := gw.view
	if m.View != 0 && m.View != meant.Number {
		meant = find(views, m.View)
	}
	return refusal(meant, gw.view.Number, views)
}

// refusal says why a request that is meant for some view cannot run, if it cannot.
func refusal(meant *messages.ViewSummary, known uint32, views []*messages.ViewSummary) *messages.CollectiveError {
	current := known
	if len(views) > 0 {
		current = views[len(views)-1].Number
	}
	if meant.Number > known {
		return Describe(fmt.Errorf("muster: the request is for view %d, and was sent in view %d", meant.Number, known))
	}
	if meant.Number == current {
		return nil
	}
	lost, without := lostSince(meant, views), ""
	if len(lost) > 0 {
		without = ", without " + algorithms.RankList(lost)
	}
	return &messages.CollectiveError{
		Code: messages.CollectiveError_VIEW_ENDED, Ranks: convert[int32](lost),
		Text: fmt.Sprintf("muster: the request is for view %d, which has ended; the group has gone on to view %d%s", meant.Number, current, without),
	}
}

// lostSince returns the ranks of an old view that have not been in every later one.
func lostSince(old *messages.ViewSummary, views []*messages.ViewSummary) (lost []int) {
	later, survived := 0, make(map[string]int)
	for _, view := range views {
		if view.Number <= old.Number {
			continue
		}
		later++
		for _, m := range view.Members {
			if m.PreviousRank >= 0 {
				survived[m.Id]++
			}
		}
	}
	for rank, m := range old.Members {
		if survived[m.Id] < later {
			lost = append(lost, rank)
		}
	}
	return lost
}

func summarize(g *actors.Group) *messages.ViewSummary {
	view := g.View()
	summary := &messages.ViewSummary{Number: uint32(view.Number), Rank: int32(g.Rank())}
	for _, m := range view.Members {
		summary.Members = append(summary.Members, &messages.ViewSummary_Member{
			Id: m.ID, Address: m.Address, PreviousRank: int32(m.PreviousRank), Completed: m.Completed,
		})
	}
	return summary
}
