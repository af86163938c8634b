package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/shell"
)

// clientFlags say how to reach a member.
type clientFlags struct{ node, secretFile string }

func (f *clientFlags) add(flags *pflag.FlagSet, otherwise string) {
	flags.StringVar(&f.node, "node", "", "`address` of the member (default MUSTER_NODE, then "+otherwise+")")
	flags.StringVar(&f.secretFile, "secret-file", "", "`file` that holds the group's secret")
}

// run calls body with a context that Ctrl-C ends. Its error may quote other members, so it is made printable.
func (f *clientFlags) run(cmd *cobra.Command, body func(context.Context, client.Config) error) (err error) {
	config := client.Config{Address: f.node}
	if cmd.Flags().Changed("secret-file") {
		config.Secret, err = host.ReadSecret(f.secretFile)
	}
	if err == nil {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		err = body(ctx, config)
	}
	if err == nil {
		return nil
	}
	printable := errors.New(shell.Printable(err.Error()))
	if shell.ViewEnded(err) {
		return viewEndedError{printable}
	}
	return printable
}

// viewEndedStatus is EX_TEMPFAIL. It tells a script to go on in the next view.
const viewEndedStatus = 75

type viewEndedError struct{ error }

type callFlags struct {
	clientFlags
	shell.Options
}

func (f *callFlags) call(cmd *cobra.Command, body func(context.Context, shell.Caller) error) error {
	// A script whose `muster call view` has failed holds an empty number, and must not go on as if it had named no view.
	text, given := os.LookupEnv("MUSTER_VIEW")
	if flag := cmd.Flag("view"); flag.Changed {
		text, given = flag.Value.String(), true
	}
	if given {
		number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 32)
		if err != nil || number == 0 {
			return fmt.Errorf("--view or MUSTER_VIEW is %q, and must be a number from `muster call view`", text)
		}
		f.InView = uint32(number)
	}
	return f.connect(cmd, body)
}

func (f *callFlags) connect(cmd *cobra.Command, body func(context.Context, shell.Caller) error) error {
	if f.Timeout < 0 {
		return fmt.Errorf("--timeout is %v, and cannot be negative", f.Timeout)
	}
	f.Warn = func(text string) { fmt.Fprintln(os.Stderr, "muster:", text) }
	return f.run(cmd, func(ctx context.Context, config client.Config) error {
		c, err := shell.Connect(ctx, config, f.Options)
		if err != nil {
			return err
		}
		defer func() { _ = c.Close() }()
		return body(ctx, c)
	})
}

func callCommand() *cobra.Command {
	f := new(callFlags)
	cmd := &cobra.Command{
		Use:   "call",
		Short: "Make one collective call through a node",
		Long: fmt.Sprintf(`Make one collective call through a node. Run the same command on every host.
The exit status is %d if a member is lost, or the view that --view names has ended.`, viewEndedStatus),
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("call needs one of barrier, sum, min, max, prod, avg, gather, broadcast and view")
		},
	}
	f.add(cmd.PersistentFlags(), client.DefaultAddress)
	cmd.PersistentFlags().StringVar(&f.Name, "name", "", "match the call by this name, not by order")
	cmd.PersistentFlags().DurationVar(&f.Timeout, "timeout", 0, "limit on each wait, such as 30s (default none)")
	cmd.PersistentFlags().String("view", "", "make the call only in the view of this `number` (default MUSTER_VIEW, then the current one)")
	cmd.AddCommand(barrierCommand(f), gatherCommand(f), broadcastCommand(f), viewCommand(f))
	cmd.AddCommand(reduceCommands(f)...)
	return cmd
}

func barrierCommand(f *callFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "barrier",
		Short:   "Wait until every rank has got here",
		Example: "  muster call barrier --name data-ready --timeout 10m",
		Args:    takes(0, "no arguments; name it with --name"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.call(cmd, func(ctx context.Context, c shell.Caller) error { return c.Barrier(ctx) })
		},
	}
}

func gatherCommand(f *callFlags) *cobra.Command {
	return &cobra.Command{
		Use:     "gather TEXT",
		Short:   "Print every rank's text, a line each, in rank order",
		Example: `  muster call gather "$(hostname)"`,
		Args:    takes(1, "one TEXT; quote it if it has spaces"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.call(cmd, func(ctx context.Context, c shell.Caller) error {
				texts, err := c.Gather(ctx, args[0])
				for i := 0; err == nil && i < len(texts); i++ {
					_, err = fmt.Println(shell.Printable(texts[i]))
				}
				return err
			})
		},
	}
}

func takes(count int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != count {
			return fmt.Errorf("%s takes %s", cmd.Name(), what)
		}
		return nil
	}
}
