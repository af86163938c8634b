package bench

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
)

// maxSize is far beyond any useful benchmark, and stops a slip of the finger.
const maxSize = 64 << 30

// ParseSize reads a number of bytes. As in nccl-tests, K, M and G are powers of 1,024.
func ParseSize(text string) (int, error) {
	spelling := strings.ToUpper(strings.TrimSpace(text))
	if bare := strings.TrimSuffix(spelling, "B"); strings.TrimRight(bare, "KMGT") != bare {
		spelling = bare + "iB"
	}
	size, err := humanize.ParseBytes(spelling)
	if err != nil {
		return 0, fmt.Errorf("%q is not a size such as 64, 1K or 16M", text)
	}
	if size > maxSize {
		return 0, fmt.Errorf("size %q is over the limit of %s", text, humanize.IBytes(maxSize))
	}
	return int(size), nil
}
