//go:build nvml && cgo && linux

package nvml

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// healthChecks each return a problem in words, or nothing.
var healthChecks = []struct {
	name, symbol string
	run          func(nvml.Device) (string, nvml.Return)
}{
	{"ECC errors", "nvmlDeviceGetTotalEccErrors", func(d nvml.Device) (string, nvml.Return) {
		count, status := d.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
		return when(count > 0, fmt.Sprintf("uncorrected memory errors since the driver loaded: %d", count)), status
	}},
	{"remapped rows", "nvmlDeviceGetRemappedRows", func(d nvml.Device) (string, nvml.Return) {
		_, _, pending, failed, status := d.GetRemappedRows()
		if failed {
			return "a bad row of memory could not be remapped", status
		}
		return when(pending, "a bad row of memory is in use until the GPU is reset"), status
	}},
	{"retired pages", "nvmlDeviceGetRetiredPagesPendingStatus", func(d nvml.Device) (string, nvml.Return) {
		pending, status := d.GetRetiredPagesPendingStatus()
		return when(pending == nvml.FEATURE_ENABLED, "a bad page of memory is in use until the GPU is reset"), status
	}},
	{"throttling", "nvmlDeviceGetCurrentClocksThrottleReasons", func(d nvml.Device) (string, nvml.Return) {
		reasons, status := d.GetCurrentClocksThrottleReasons()
		if reasons&(nvml.ClocksThrottleReasonHwThermalSlowdown|nvml.ClocksThrottleReasonSwThermalSlowdown) != 0 {
			return "slowed by heat", status
		}
		const hardware = nvml.ClocksThrottleReasonHwSlowdown | nvml.ClocksThrottleReasonHwPowerBrakeSlowdown
		return when(reasons&hardware != 0, "slowed by its hardware's protection"), status
	}},
}

func when(found bool, problem string) string {
	if found {
		return problem
	}
	return ""
}

func (l library) examine(gpu *GPU, handle nvml.Device) {
	for _, check := range healthChecks {
		problem, status := "", nvml.ERROR_FUNCTION_NOT_FOUND
		if l.has(check.symbol) {
			problem, status = check.run(handle)
		}
		switch {
		case status == nvml.ERROR_GPU_IS_LOST || status == nvml.ERROR_RESET_REQUIRED:
			gpu.Problems = append(gpu.Problems, "does not answer: "+status.Error())
			return
		case status != nvml.SUCCESS:
			gpu.Unchecked = append(gpu.Unchecked, check.name)
		case problem != "":
			gpu.Problems = append(gpu.Problems, problem)
		}
	}
}
