package muster

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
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
//
// Under torchrun, mpirun or srun the rank and the size come from the launcher, and rank 0
// listens on the first seed. Under torchrun that defaults to the port after MASTER_PORT.
func FromEnv() Config {
	c := Config{
		Seeds: list("SEEDS"), RailAddresses: list("RAIL_ADDRESSES"), Profile: host.Variable("PROFILE"),
		Listen: host.Variable("LISTEN"), Advertise: host.Variable("ADVERTISE"), Job: host.Variable("JOB"),
		launch: host.Variable("LAUNCH"), Transport: host.Variable("TRANSPORT"), TLS: host.Variable("TLS"),
		joinBox: host.Variable("JOIN_BOX"),
	}
	const number, duration = "a whole number", "a duration such as 30s"
	var badSecret error
	c.Secret, badSecret = host.GivenSecret()
	c.err = errors.Join(
		badSecret,
		parse(&c.Size, "SIZE", number, strconv.Atoi),
		parse(&c.MinSize, "MIN_SIZE", number, strconv.Atoi),
		parse(&c.MaxSize, "MAX_SIZE", number, strconv.Atoi),
		parse(&c.AllowMinority, "ALLOW_MINORITY", "true or false", parseBool),
		parse(&c.Rank, "RANK", number, parseRank),
		parse((*algorithms.Hierarchy)(&c.Hierarchy), "HIERARCHY", "groups of ranks such as 0-3/4-7", algorithms.ParseHierarchy),
		parse(&c.Rails, "RAILS", number, strconv.Atoi),
		parse(&c.Channels, "CHANNELS", number, strconv.Atoi),
		parse(&c.ChunkSize, "CHUNK_SIZE", number, strconv.Atoi),
		parse(&c.JoinTimeout, "JOIN_TIMEOUT", duration, time.ParseDuration),
		parse(&c.CloseTimeout, "CLOSE_TIMEOUT", duration, time.ParseDuration),
		parse(&c.Logger, "LOG", "debug, info, warn or error", stderrLogger),
	)
	c.err = errors.Join(c.err, c.fromLauncher())
	return c
}

// launchers lists the variables in which others give the rank and the size. One that
// runs inside another comes first. A Slurm job's own script is no task, and has no step.
var launchers = [][2]string{
	{"RANK", "WORLD_SIZE"},
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
	{"PMI_RANK", "PMI_SIZE"},
	{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
}

func (c *Config) fromLauncher() error {
	for _, names := range launchers {
		rankText, sizeText := strings.TrimSpace(os.Getenv(names[0])), strings.TrimSpace(os.Getenv(names[1]))
		if rankText == "" || sizeText == "" || c.Rank != nil {
			continue
		}
		rank, badRank := strconv.Atoi(rankText)
		size, badSize := strconv.Atoi(sizeText)
		if badRank != nil || badSize != nil {
			return fmt.Errorf("%s is %q and %s is %q, and both must be whole numbers", names[0], rankText, names[1], sizeText)
		}
		if c.Size != 0 && c.Size != size {
			return nil // The launcher started only a part of the group.
		}
		c.Rank, c.Size = &rank, size
		if port, err := strconv.Atoi(os.Getenv("MASTER_PORT")); err == nil && len(c.Seeds) == 0 && size > 1 {
			c.Seeds = []string{net.JoinHostPort(os.Getenv("MASTER_ADDR"), strconv.Itoa(port+1))}
		}
		// All ranks have the same variables, so nobody else can tell rank 0 that it is the seed.
		if rank == 0 && c.Listen == "" && len(c.Seeds) > 0 {
			c.Listen = c.Seeds[0]
		}
	}
	return nil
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

func parseBool(text string) (bool, error) { return strconv.ParseBool(strings.ToLower(text)) }

func parseRank(text string) (*int, error) {
	rank, err := strconv.Atoi(text)
	return &rank, err
}

func stderrLogger(name string) (*slog.Logger, error) {
	var level slog.Level
	err := level.UnmarshalText([]byte(name))
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})), err
}
