package device

import "time"

// serve runs a stream in real time, until it is empty. Work is put off for the lag unless someone
// waits for it, so a program that waits is hardly slowed, and one that does not sees old memory.
func (h *Host) serve(s *hostStream) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for h.broken == nil && len(s.queue) > 0 {
		switch w := s.queue[0]; {
		case w.held:
			h.pause(s, nil)
		case w.ticks > 0:
			over := time.After(time.Duration(w.ticks) * time.Millisecond)
			for h.broken == nil && !h.pause(s, over) {
			}
			w.ticks = 0
		case s.wanted <= s.done && time.Now().Before(w.due):
			h.pause(s, time.After(time.Until(w.due)))
		default:
			s.running = true
			h.mu.Unlock()
			w.run()
			h.mu.Lock()
			s.running = false
			h.retire(s)
		}
	}
}

// pause lets go of the lock until the stream is nudged or the timer fires, and reports whether it fired.
func (h *Host) pause(s *hostStream, timer <-chan time.Time) bool {
	h.mu.Unlock()
	defer h.mu.Lock()
	select {
	case <-s.wake:
		return false
	case <-timer:
		return true
	}
}

// drawPolls returns how many polls a piece of work lasts. A few last long enough for other streams to get well ahead.
func (h *Host) drawPolls() int {
	if h.dice.IntN(16) == 0 {
		return h.dice.IntN(16)
	}
	return h.dice.IntN(2)
}

// poll is one tick of a seeded device. It runs the work that is due, with the streams interleaved at random.
func (h *Host) poll() {
	var due []*hostStream
	for {
		due = due[:0]
		for _, s := range h.busy {
			if w := s.queue[0]; !w.held && w.ticks == 0 {
				due = append(due, s)
			}
		}
		if len(due) == 0 {
			break
		}
		s := due[h.dice.IntN(len(due))]
		s.queue[0].run()
		h.retire(s)
	}
	for _, s := range h.busy {
		if w := s.queue[0]; w.ticks > 0 {
			w.ticks--
		}
	}
}
