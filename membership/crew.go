package membership

import (
	"bytes"
	"context"
	"fmt"
	"runtime/pprof"
	"time"
)

// crew is the goroutines of one Gossip, and all that they start. memberlist cannot be asked
// when its own have ended, and an unanswered probe outlasts Shutdown by up to a second. But
// goroutines inherit profile labels, so they can be counted.
type crew string

const crewLabel = "muster gossip"

// start runs f on a goroutine of the crew, and returns a channel that is closed when f returns.
func (c crew) start(f func()) <-chan struct{} {
	done := make(chan struct{})
	labelled := make(chan struct{})
	go pprof.Do(context.Background(), pprof.Labels(crewLabel, string(c)), func(context.Context) {
		close(labelled)
		defer close(done)
		f()
	})
	<-labelled
	return done
}

// wait returns once none of the crew is left.
func (c crew) wait() {
	label := fmt.Appendf(nil, "%q:%q", crewLabel, string(c))
	var profile bytes.Buffer
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		profile.Reset()
		_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // A buffer takes everything.
		if !bytes.Contains(profile.Bytes(), label) {
			return
		}
		time.Sleep(pause)
	}
}
