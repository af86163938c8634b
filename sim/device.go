package sim

import (
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/device"
	"github.com/muster/muster/internal/env"
	"github.com/muster/muster/messages"
)

const (
	driverDelay  = 5 * time.Microsecond
	longestPause = 4 * time.Millisecond
)

// openDevices gives a process its devices, whose streams run in an order that the seed draws.
func (p *process) openDevices() []device.Device {
	for i := range p.config.Devices {
		p.devices = append(p.devices, device.NewHost(device.HostConfig{Name: fmt.Sprint("simulated ", i), Seed: new(p.random.Uint64())}))
		p.member.Devices = &messages.Devices{Domain: uint32(p.member.Host) + 1, ReachAll: true}
	}
	return p.devices
}

// closeDevices reports what was not freed, unless a fault may be the reason.
func (s *simulation) closeDevices() (leaks error) {
	for _, p := range s.processes {
		for _, d := range p.devices {
			if err := d.Close(); err != nil && s.result.Faults == 0 && p.returned {
				leaks = errors.Join(leaks, fmt.Errorf("sim: process %d: %w", p.index, err))
			}
		}
	}
	return leaks
}

// thread is an env.Thread that runs on the process's own time.
type thread struct{ *process }

func (p *process) newThread() env.Thread { return thread{p} }

func (t thread) Poll(try func() bool, done func()) { t.pollAfter(0, try, done) }

func (t thread) pollAfter(pause time.Duration, try func() bool, done func()) {
	t.After(pause+t.delay(driverDelay), func() {
		switch {
		case t.down:
		case try():
			done()
		default:
			t.pollAfter(min(driverDelay+pause+pause/2, longestPause), try, done)
		}
	})
}

func (thread) Close(last func()) { last() }
