package main

import (
	"context"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/shell"
)

func viewCommand(f *callFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "view [--after NUMBER]",
		Short: "Print the number of the node's view, for --view",
		Long: `Print the number of the node's view. This involves no other rank.

Calls are counted afresh in each view, so after a change one rank's retry could pair with
another's next call. A call that names its view fails instead.`,
		Example: `  export MUSTER_VIEW=$(muster call view)
  MUSTER_VIEW=$(muster call view --after "$MUSTER_VIEW")`,
		Args: takes(0, "no arguments; wait for a later view with --after"),
	}
	after := cmd.Flags().Uint32("after", 0, "wait for a view later than the one of this `number`")
	asJSON := cmd.Flags().Bool("json", false, "print the node's rank and the members too")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		f.InView = min(*after, math.MaxUint32-1) + 1
		return f.connect(cmd, func(_ context.Context, c shell.Caller) (err error) {
			text := fmt.Sprintln(c.View().Number)
			if *asJSON {
				text, err = shell.JSON(c.View())
			}
			if err == nil {
				_, err = fmt.Print(text)
			}
			return err
		})
	}
	return cmd
}
