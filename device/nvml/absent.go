//go:build !(nvml && cgo && linux)

package nvml

// Read returns [ErrNotBuilt].
func Read() (Inventory, error) { return Inventory{}, ErrNotBuilt }
