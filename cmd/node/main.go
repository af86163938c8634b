// Command node is Muster's one binary. Build it as `go build -o muster ./cmd/node`.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/launch"
)

func main() {
	root := serveCommand()
	root.SilenceUsage, root.SilenceErrors = true, true
	root.CompletionOptions.HiddenDefaultCmd = true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
			err = fmt.Errorf("--%s is %q, and must be of type %s", bad.GetFlag().Name, bad.GetValue(), bad.GetFlag().Value.Type())
		}
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(callCommand(), statusCommand(), devicesCommand(), runCommand(), benchCommand(), tuneCommand(), planCommand(), simCommand())
	err := root.Execute()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "muster:", strings.TrimPrefix(err.Error(), "muster: "))
	if exit, ok := errors.AsType[*launch.ExitError](err); ok {
		os.Exit(exit.Status)
	}
	if errors.As(err, new(viewEndedError)) {
		os.Exit(viewEndedStatus)
	}
	os.Exit(1)
}
