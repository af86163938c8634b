// Command node is Muster's one binary. Build it as `go build -o muster ./cmd/node`.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/launch"
)

func main() {
	root := &cobra.Command{
		Use:           "muster",
		Short:         "Collective communication across processes",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.CompletionOptions.HiddenDefaultCmd = true
	root.AddCommand(runCommand(), benchCommand())
	err := root.Execute()
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "muster:", strings.TrimPrefix(err.Error(), "muster: "))
	if exit, ok := errors.AsType[*launch.ExitError](err); ok {
		os.Exit(exit.Status)
	}
	os.Exit(1)
}
