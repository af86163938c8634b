package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/metrics"
)

// settings are the node's flags. Each stands for the variable of its name, so both are read in one place.
var settings = [][2]string{
	{"size", "number of members to start with (default 1)"},
	{"min-size", "fewest members to go on with (default 1)"},
	{"max-size", "most members; further nodes wait as spares (default the size)"},
	{"rank", "this member's rank (default assigned)"},
	{"seeds", "host:port of members, separated by commas"},
	{"listen", "address for members and clients (default port 7946, or a free one if that is taken)"},
	{"advertise", "address at which others reach this member"},
	{"job", "name of the group"},
	{"secret-file", "file that holds the group's secret"},
	{"transport", "shm or tcp"},
	{"tls", "auto, always or never"},
	{"hierarchy", "groups of ranks, as in 0-3/4-7"},
	{"rails", "connections between two members"},
	{"rail-addresses", "this host's IP addresses for the rails"},
	{"channels", "slices of a buffer that travel independently"},
	{"chunk-size", "bytes in a frame"},
	{"profile", "file from muster tune"},
	{"devices", "GPUs to hold, as 0,1 or all; host is a stand-in that is no GPU (default none)"},
	{"join-timeout", "how long to wait for the group (default 2m)"},
	{"close-timeout", "how long to drain after SIGTERM (default 30s)"},
	{"log", "debug, info, warn or error (default info)"},
	{"http", "address for /healthz, /readyz and /metrics (default none)"},
}

func variableOf(flag string) string {
	return "MUSTER_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "muster",
		Short: "Collective communication across processes",
		Long: `With no command, run a node: join a group, and make calls for clients until SIGTERM.
It carries on in a new view when members are lost or join.
Each flag can also be given as a variable, such as MUSTER_SEEDS for --seeds.`,
		Example: "  muster --size 3 --seeds host-a:7946 --secret-file job.secret",
		RunE:    serve,
	}
	for _, s := range settings {
		cmd.Flags().String(s[0], "", s[1])
	}
	cmd.Flags().Bool("allow-minority", false, "go on without a quorum, though a partition can then split the group")
	return cmd
}

func nodeConfig(cmd *cobra.Command) (config muster.Config, err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		err = errors.Join(err, os.Setenv(variableOf(flag.Name), flag.Value.String()))
	})
	if cmd.Flags().Changed("secret-file") {
		err = errors.Join(err, os.Unsetenv("MUSTER_SECRET"))
	}
	if config = muster.FromEnv(); host.Variable("MAX_SIZE") == "" {
		config.MaxSize = max(1, config.Size)
	}
	config.Serve, config.Logger = true, cmp.Or(config.Logger, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	return config, err
}

func serve(cmd *cobra.Command, _ []string) (err error) {
	config, err := nodeConfig(cmd)
	if err != nil {
		return err
	}
	if config.Devices, err = openDevices(host.Variable("DEVICES"), config.Logger); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeDevices(config.Devices)) }()
	var handler atomic.Value
	handler.Store(metrics.Handler(nil))
	stopHTTP, err := serveHTTP(&handler, config.Logger)
	if err != nil {
		return err
	}
	defer stopHTTP()

	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	g, err := joinOnUsualPort(ctx, config)
	if err != nil {
		return err
	}
	if host.Variable("HTTP") != "" {
		handler.Store(g.Handler())
	}
	fmt.Printf("muster: ready: rank %d of %d at %s\n", g.Rank(), g.Size(), g.Address())
	err = followViews(ctx, g, config.Logger)
	stop() // A second signal ends the process at once.
	config.Logger.Info("draining")
	return errors.Join(err, g.Close())
}

// followViews takes the node from each view to the next, until the context ends or there can be no next.
// The member logs each view, and an eviction.
func followViews(ctx context.Context, g *muster.Group, log *slog.Logger) error {
	for {
		err := g.AwaitChange(ctx)
		if err == nil {
			g, err = g.Next(ctx)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, muster.ErrEvicted): // The next turn asks to be let in again.
		case errors.Is(err, context.DeadlineExceeded):
			log.Warn("still waiting for a new view", "error", err)
		case err != nil:
			return err
		}
	}
}

// joinOnUsualPort lets the same command line serve on every host, the seed's included, and several times on one.
func joinOnUsualPort(ctx context.Context, config muster.Config) (*muster.Group, error) {
	if config.Listen != "" {
		return muster.Join(ctx, config)
	}
	_, port, _ := net.SplitHostPort(client.DefaultAddress)
	config.Listen = ":" + port
	g, err := muster.Join(ctx, config)
	if errors.Is(err, syscall.EADDRINUSE) {
		config.Listen = ":0"
		return muster.Join(ctx, config)
	}
	return g, err
}

func serveHTTP(handler *atomic.Value, log *slog.Logger) (stop func(), err error) {
	address := host.Variable("HTTP")
	if address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot serve HTTP: %w; choose another address with --http", err)
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler.Load().(http.Handler).ServeHTTP(w, r) }),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	log.Info("serving HTTP", "address", listener.Addr())
	go func() { _ = server.Serve(listener) }() // It returns when it is closed.
	return func() { _ = server.Close() }, nil
}
