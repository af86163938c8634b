package tests

import (
	"encoding/json"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/internal/bench"
)

// withNoGPU starts muster with any GPUs hidden from it.
func withNoGPU(t *testing.T, line string) *process {
	return start(t, exec.Command(program(t, "node"), strings.Fields(line)...), "CUDA_VISIBLE_DEVICES=-1")
}

func TestDevicesSaysThatThereIsNoGPU(t *testing.T) {
	t.Parallel()
	const why = `(no NVIDIA driver|sees no GPU)`
	withNoGPU(t, "devices").exits(0).expect(`\ACUDA: .*` + why + `.*\n\nNVML: .*-tags nvml\n\z`)
	withNoGPU(t, "bench allreduce --device cuda").exits(1).expect(`\Amuster: .*` + why + `.*\n\z`)
	withNoGPU(t, "--devices all").exits(1).expect(`\Amuster: .*` + why + `.*\n\z`)

	var report struct{ CUDA []any }
	must(t, json.Unmarshal([]byte(withNoGPU(t, "devices --json").exits(0).stdout.String()), &report))
	if report.CUDA == nil || len(report.CUDA) > 0 {
		t.Errorf("the GPUs are %#v, want an empty list", report.CUDA)
	}
}

func TestStatusShowsDevices(t *testing.T) {
	t.Parallel()
	nodes := runNodes(t, 2, "--devices", "host")
	start(t, exec.Command(program(t, "node"), "status", "--node", nodes[0].address), nodeSecret).exits(0).
		expect(`RANK +DEVICE .*\n0 +host, which is no GPU +8.0 GiB .*\n1 +host, which is no GPU `)
	for _, node := range nodes {
		must(t, node.cmd.Process.Signal(syscall.SIGTERM))
		node.exits(0)
	}
}

func TestBenchOnADevice(t *testing.T) {
	t.Parallel()
	for _, op := range bench.Ops() {
		if bench.CheckOnDevice(op) == nil {
			t.Run(op, func(t *testing.T) {
				p := startMuster(t, "bench", op, "--device", "host", "--ranks", "3", "--sizes", "0,100K", "--json").exits(0)
				checkJSONRows(t, p, op, []int{0, 100 << 10})
				p.expect(`"device":"host","workspace":"host"`)
			})
		}
	}
	startMuster(t, "bench", "broadcast", "--device", "host", "--sizes", "64").exits(0).
		expect(`\A# broadcast on 2 ranks, on the host device, which is no GPU, host workspace\n`)
	startMuster(t, "bench", "broadcast", "--device", "host", "--workspace", "device").exits(1).expect("cannot share device memory")
	startMuster(t, "bench", "copies", "--device", "host", "--sizes", "1K", "--json").exits(0).
		expect(`\A(\{"op":"(upload|download|devicecopy)".*"bytes":1024.*"wrong":0\}\n){3}\z`)
}

func TestDeviceFlagsAreChecked(t *testing.T) {
	t.Parallel()
	refuses(t, map[string]string{
		"bench allreduce --device tpu":                   `--device is "tpu", and must be cuda or host`,
		"bench allreduce --device host --workspace disk": `--workspace is "disk", and must be host or device`,
		"bench allreduce --workspace host":               "--workspace needs --device",
		"bench barrier --device host":                    "barrier takes no buffer in device memory",
		"bench copies":                                   "copies needs --device",
		"--devices 0,0":                                  `--devices is "0,0", and must be`,
		"--devices first":                                `--devices is "first", and must be`,
	})
}
