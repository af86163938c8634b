package launch

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

// console keeps the lines of different ranks apart.
type console struct{ sync.Mutex }

func (c *console) print(out io.Writer, label string, line []byte) {
	c.Lock()
	defer c.Unlock()
	// A rank must not block because nobody reads its output any more.
	_, _ = fmt.Fprintf(out, "%s%s\n", label, line)
}

// pipe is one output stream of one rank.
type pipe struct {
	console *console
	in      *os.File
	out     io.Writer
	label   string
	killed  <-chan struct{}
}

// maxLine is where a longer line is broken.
const maxLine = 1 << 20

// relay passes lines on until the stream ends.
func (p *pipe) relay(killed <-chan struct{}) {
	defer func() { _ = p.in.Close() }()
	p.killed = killed
	for lines := bufio.NewReaderSize(p, maxLine); ; {
		line, err := lines.ReadSlice('\n')
		if len(line) > 0 {
			p.console.print(p.out, p.label, bytes.TrimSuffix(line, []byte("\n")))
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

// Read ends the stream once the job is over, even if a daemon that left the process group holds it open.
func (p *pipe) Read(b []byte) (int, error) {
	for over := false; ; {
		select {
		case <-p.killed:
			over = true
		default:
		}
		_ = p.in.SetReadDeadline(time.Now().Add(500 * time.Millisecond))
		if n, err := p.in.Read(b); over || !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
}
