package device_test

import (
	"testing"

	"github.com/muster/muster/device"
	"github.com/muster/muster/internal/devicetest"
)

func TestHostDeviceConforms(t *testing.T) {
	for name, config := range map[string]device.HostConfig{
		"in real time":          {},
		"seeded and not shared": {Seed: new(uint64(1)), NoSharing: true},
	} {
		t.Run(name, func(t *testing.T) {
			devicetest.Run(t, func() (device.Device, error) { return device.NewHost(config), nil })
		})
	}
}
