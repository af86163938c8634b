package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster/muster/internal/shell"
)

func broadcastCommand(f *callFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "broadcast [--root RANK] FILE",
		Short: "Copy the root's file to every other rank",
		Long: fmt.Sprintf(`The root reads its FILE, and every other rank writes its own, with the same permissions.
No rank's FILE changes until all hold the whole of it. Each then prints the SHA-256.

Once all ranks have begun, each step has --timeout, or else %.0f seconds.`, shell.StepTimeout.Seconds()),
		Example: "  muster call broadcast --root 0 model.bin",
		Args:    takes(1, "one FILE"),
	}
	root := cmd.Flags().Int("root", 0, "`rank` that has the file (default 0)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return f.call(cmd, func(ctx context.Context, c shell.Caller) error {
			var bar progressBar
			checksum, err := c.Broadcast(ctx, *root, args[0], bar.start)
			if bar.clear(); err == nil {
				_, err = fmt.Printf("%s  %s\n", checksum, shell.Printable(args[0]))
			}
			return err
		})
	}
	return cmd
}

// progressBar shows only on a terminal.
type progressBar struct{ shown *progressbar.ProgressBar }

func (b *progressBar) start(size int64) io.Writer {
	if size == 0 || !term.IsTerminal(int(os.Stderr.Fd())) {
		return io.Discard
	}
	b.shown = progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowBytes(true), progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true))
	return b.shown
}

func (b *progressBar) clear() {
	if b.shown != nil {
		_ = b.shown.Clear()
	}
}
