//go:build (!amd64 && !arm64) || purego

package kernels

// accelerate returns t as it is: this build has no assembly.
func accelerate(t *table) *table { return t }
