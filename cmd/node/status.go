package main

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/messages"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what each rank is doing, and who is being waited for",
		Long: `Ask any member, node or program, what each rank is doing and who is being waited for.
If none is named, show every group that has a member on this host and takes the secret.`,
		Example: "  muster status --node host-a:7946 --secret-file job.secret",
		Args:    takes(0, "no arguments; name a member with --node"),
	}
	var f clientFlags
	f.add(cmd.Flags(), "those on this host")
	calls := cmd.Flags().Int("calls", 1, "finished calls to list for each rank")
	asJSON := cmd.Flags().Bool("json", false, "print a JSON object for each group")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *calls < 1 {
			return fmt.Errorf("--calls is %d, and must be at least 1", *calls)
		}
		return f.run(cmd, func(ctx context.Context, config client.Config) error {
			groups, err := shell.Survey(ctx, config, min(*calls, math.MaxInt32))
			if err != nil {
				return err
			}
			return printStatus(groups, *asJSON)
		})
	}
	return cmd
}

func printStatus(groups []*messages.Status, asJSON bool) (err error) {
	pages := make([]string, len(groups))
	for i, status := range groups {
		if !asJSON {
			pages[i] = shell.StatusText(status)
		} else if pages[i], err = shell.JSON(status); err != nil {
			return err
		}
	}
	_, err = fmt.Print(strings.Join(pages, "\n"))
	return err
}
