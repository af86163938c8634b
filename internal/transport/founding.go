package transport

import (
	"context"
	"sync"
	"time"

	"github.com/muster/muster/messages"
)

// charterLasts is how long a seed waits for a founder that has stopped asking, before it picks another.
const charterLasts = 3 * time.Second

// charter is a seed's word on who proposes the first view of an open group. Twice as many
// processes as that needs could otherwise form two groups, neither hearing of the other.
type charter struct {
	mu      sync.Mutex
	holder  string
	renewed time.Time
}

func (c *charter) grant(id string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holder != id && time.Since(c.renewed) < charterLasts {
		return false
	}
	c.holder, c.renewed = id, time.Now()
	return true
}

// MayFound asks a seed whether this member is the one to propose the first view. With no address, it is the seed.
func (e *Endpoint) MayFound(ctx context.Context, seed string) bool {
	if seed == "" {
		return e.charter.grant(e.ID)
	}
	conn, err := e.Dial(ctx, seed, messages.Introduction_FOUNDING)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil && !e.Running.Load()
}

func (e *Endpoint) objectionToFounding(intro *messages.Introduction) string {
	if !e.charter.grant(intro.From) {
		return "another member founds the group"
	}
	return ""
}
