package muster

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/internal/host"
)

// FromEnv reads a Config from the environment, as `muster run` sets it. Each field has a
// variable: Size is MUSTER_SIZE, JoinTimeout is MUSTER_JOIN_TIMEOUT, and so on. Lists are
// separated by commas, and a hierarchy is written as "0-3/4-7". MUSTER_LOG names a level,
// such as "info", to log at on standard error. Join reports any value that is malformed.
func FromEnv() Config {
	c := Config{
		Seeds: list("SEEDS"), RailAddresses: list("RAIL_ADDRESSES"), Profile: host.Variable("PROFILE"),
		Listen: host.Variable("LISTEN"), Advertise: host.Variable("ADVERTISE"), Job: host.Variable("JOB"),
		Secret: host.Variable("SECRET"), Transport: host.Variable("TRANSPORT"), TLS: host.Variable("TLS"),
	}
	const number, duration = "a whole number", "a duration such as 30s"
	c.err = errors.Join(
		parse(&c.Size, "SIZE", number, strconv.Atoi),
		parse(&c.Rank, "RANK", number, parseRank),
		parse((*algorithms.Hierarchy)(&c.Hierarchy), "HIERARCHY", "groups of ranks such as 0-3/4-7", algorithms.ParseHierarchy),
		parse(&c.Rails, "RAILS", number, strconv.Atoi),
		parse(&c.Channels, "CHANNELS", number, strconv.Atoi),
		parse(&c.ChunkSize, "CHUNK_SIZE", number, strconv.Atoi),
		parse(&c.JoinTimeout, "JOIN_TIMEOUT", duration, time.ParseDuration),
		parse(&c.CloseTimeout, "CLOSE_TIMEOUT", duration, time.ParseDuration),
		parse(&c.Logger, "LOG", "debug, info, warn or error", stderrLogger),
	)
	return c
}

func list(name string) []string {
	return strings.FieldsFunc(host.Variable(name), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}

func parse[T any](field *T, name, form string, read func(string) (T, error)) (err error) {
	if text := host.Variable(name); text != "" {
		if *field, err = read(text); err != nil {
			return fmt.Errorf("MUSTER_%s is %q, and must be %s", name, text, form)
		}
	}
	return nil
}

func parseRank(text string) (*int, error) {
	rank, err := strconv.Atoi(text)
	return &rank, err
}

func stderrLogger(name string) (*slog.Logger, error) {
	var level slog.Level
	err := level.UnmarshalText([]byte(name))
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})), err
}
