package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/shell"
	"github.com/muster/muster/messages"
)

var (
	numberTypes    = map[string]messages.Type{"float64": messages.Type_FLOAT64, "int64": messages.Type_INT64}
	negativeNumber = regexp.MustCompile(`^-([\d.]|(?i:inf|nan))`)
	flagWithValue  = regexp.MustCompile(`^--[^=]+$`)
)

func reduceCommands(f *callFlags) []*cobra.Command {
	return []*cobra.Command{
		reduceCommand(f, messages.Reduction_SUM, "sum"),
		reduceCommand(f, messages.Reduction_MIN, "minimum"),
		reduceCommand(f, messages.Reduction_MAX, "maximum"),
		reduceCommand(f, messages.Reduction_PROD, "product"),
		reduceCommand(f, messages.Reduction_AVG, "mean"),
	}
}

func reduceCommand(f *callFlags, reduction messages.Reduction, noun string) *cobra.Command {
	name, short := strings.ToLower(reduction.String()), "Print the "+noun+" over all ranks of each number"
	cmd := &cobra.Command{
		Use:   name + " [NUMBER...]",
		Short: short,
		Long: short + `. With no arguments, the numbers come from standard input.
Every rank gives as many, and the same --type. In int64, results wrap and a mean is truncated.`,
		Example:            "  muster call " + name + " 1 -2.5 3",
		DisableFlagParsing: true,
	}
	typeName := cmd.Flags().String("type", "float64", "float64 or int64")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := parseAmongNumbers(cmd, args); err != nil {
			return cmd.FlagErrorFunc()(cmd, err)
		}
		if cmd.Flags().Changed("help") {
			return cmd.Help()
		}
		elements, known := numberTypes[strings.ToLower(*typeName)]
		if !known {
			return fmt.Errorf("--type is %q, and must be float64 or int64", *typeName)
		}
		numbers, badInput := shell.ReadNumbers(cmd.Flags().Args(), os.Stdin, elements)
		return cmp.Or(badInput, f.call(cmd, func(ctx context.Context, c shell.Caller) error {
			if badInput != nil {
				c.Forfeit(ctx, badInput)
				return nil
			}
			result, err := c.AllReduce(ctx, numbers, reduction)
			if err == nil {
				_, err = fmt.Println(result)
			}
			return err
		}))
	}
	return cmd
}

// parseAmongNumbers parses the flags, with a space before each negative number so that it is not taken for one.
func parseAmongNumbers(cmd *cobra.Command, args []string) error {
	args = slices.Clone(args)
	for i, arg := range args {
		if negativeNumber.MatchString(arg) && (i == 0 || !flagWithValue.MatchString(args[i-1])) {
			args[i] = " " + arg
		}
	}
	cmd.DisableFlagParsing = false
	return cmd.ParseFlags(args)
}
