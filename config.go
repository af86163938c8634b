package muster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/device"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/membership"
)

// The limits that apply when a Config leaves them zero.
const (
	DefaultJoinTimeout  = 2 * time.Minute
	DefaultCloseTimeout = 30 * time.Second
)

const maxJobName = 256

// Config says how a member finds its group. The zero value makes a group of one.
type Config struct {
	// Size is the number of members in the first view, up to 2,048.
	Size int
	// MinSize is the fewest members that a later view needs. With fewer, Next waits for newcomers.
	MinSize int
	// MaxSize, if set, opens the group to newcomers, up to so many members. Any more wait in Join, as spares.
	MaxSize int
	// AllowMinority lets members go on without a quorum. A partition can then split the group for good.
	AllowMinority bool
	// Rank is the rank to take. If nil, one is assigned, next to the others of this host.
	Rank *int
	// Seeds are host:port addresses of members. One is enough, and it may start last.
	Seeds []string
	// Listen is this member's address, for TCP and UDP. A seed must set it. The host
	// defaults to the local address that reaches the seeds, or to loopback without any,
	// and the port to a free one.
	Listen string
	// Advertise is the address at which others reach this member, if that is not Listen.
	Advertise string
	// OnListen, if set, gets that address before Join starts to wait, so that it can be passed on as a seed.
	OnListen func(address string)
	// Job names the group in errors. Members of different jobs refuse each other.
	Job string
	// Secret authenticates members, and has at least 16 characters. On loopback it
	// defaults to one kept in the user's configuration directory.
	Secret string
	// Transport is "shm", the default, for shared memory within a host and TCP between
	// hosts; or "tcp" for TCP alone.
	Transport string
	// TLS is "auto", the default, to encrypt what leaves the host; or "always", or "never".
	// A link is encrypted if either end asks.
	TLS string

	// The next five settings must be the same on all members.

	// Hierarchy groups the ranks for hierarchical algorithms, in place of their hosts.
	// Every rank is in exactly one group. The planner takes it that leaving a group is costly.
	Hierarchy [][]int
	// Rails is how many TCP connections join two members, from 1 to 64. It defaults to
	// the number of RailAddresses, or to 1.
	Rails int
	// Channels is how many slices of a buffer travel independently, from 1 to 64. They
	// are dealt over the rails. It defaults to Rails.
	Channels int
	// ChunkSize replaces the planner's choice of how many bytes travel in one frame.
	ChunkSize int
	// Profile is the path of a file from `muster tune`.
	Profile string

	// Devices are the accelerators whose memory this member's calls may use. Close them after the group.
	Devices []device.Device
	// RailAddresses are IP addresses of this host that the rails are dealt over.
	RailAddresses []string
	// JoinTimeout bounds Join, and how long Next waits with no quorum or too few members.
	// CloseTimeout bounds Close.
	JoinTimeout, CloseTimeout time.Duration
	// Logger gets progress and warnings. If nil, nothing is logged.
	Logger *slog.Logger

	// Serve lets clients in other processes make calls on this rank, as a node does.
	// Otherwise they can only ask for its status.
	Serve bool
	// ActorSystem is the system whose actors will send to Group.PID. If nil, Muster makes one.
	ActorSystem *actor.ActorSystem

	// launch tells apart the jobs that `muster run` starts.
	launch string
	// joinBox is where `muster run --replace` hears how Join is going.
	joinBox string
	// err is what FromEnv could not parse, for Join to report.
	err error
}

func (c *Config) hostOptions() (host.Options, error) {
	o := host.Options{
		Size: cmp.Or(c.Size, 1), MaxSize: c.MaxSize, Rank: c.Rank, Seeds: c.Seeds, Listen: c.Listen, Advertise: c.Advertise,
		Job: c.Job, Launch: c.launch, Secret: c.Secret, Log: c.Logger,
	}
	if slices.Contains(c.Devices, nil) {
		return o, errors.New("one of the devices is nil")
	}
	o.Devices = actors.Summarize(c.Devices)
	var badLinks error
	o.SharedMemory, o.Encryption, badLinks = host.ParseLinks(c.Transport, c.TLS)
	for _, address := range c.RailAddresses {
		ip, err := netip.ParseAddr(address)
		if err != nil || ip.IsUnspecified() || ip.Zone() != "" {
			return o, fmt.Errorf("rail address %q is not the IP address of an interface", address)
		}
		o.RailIPs = append(o.RailIPs, ip.Unmap())
	}
	return o, cmp.Or(c.err, badLinks, c.checkNumbers(), c.checkNames())
}

func (c *Config) tuning() (s algorithms.Settings, err error) {
	s = algorithms.Settings{ChunkSize: c.ChunkSize, Channels: c.Channels, Rails: cmp.Or(c.Rails, len(c.RailAddresses))}
	if c.Hierarchy != nil {
		err = algorithms.Hierarchy(c.Hierarchy).Validate(cmp.Or(c.Size, 1))
	}
	if err == nil && c.Profile != "" {
		s.Profile, err = host.ReadProfile(c.Profile)
	}
	return s, cmp.Or(err, s.Validate())
}

func (c *Config) checkNumbers() error {
	switch size := cmp.Or(c.Size, 1); {
	case c.Size == 0 && (len(c.Seeds) > 0 || c.Rank != nil && *c.Rank > 0):
		return errors.New("the group's size is not set; give MUSTER_SIZE or Config.Size")
	case size < 1 || size > membership.MaxSize:
		return fmt.Errorf("size is %d, and must be from 1 to %d", size, membership.MaxSize)
	case c.MinSize < 0 || c.MinSize > size:
		return fmt.Errorf("the minimum size is %d, and must be from 1 to the size, %d", c.MinSize, size)
	case c.MaxSize != 0 && (c.MaxSize < size || c.MaxSize > membership.MaxSize):
		return fmt.Errorf("the maximum size is %d, and must be from the size, %d, to %d", c.MaxSize, size, membership.MaxSize)
	case c.Rank != nil && (*c.Rank < 0 || *c.Rank >= size):
		return fmt.Errorf("rank %d is outside a group of %d", *c.Rank, size)
	case size > 1 && len(c.Seeds) == 0 && c.Listen == "":
		return errors.New("members cannot find each other without seeds; start them with `muster run`, or give MUSTER_SEEDS or Config.Seeds")
	case c.JoinTimeout < 0 || c.CloseTimeout < 0:
		return errors.New("a timeout is negative")
	}
	return nil
}

func (c *Config) checkNames() error {
	if len(c.Job) > maxJobName || !utf8.ValidString(c.Job) {
		return fmt.Errorf("the job's name must be UTF-8, of at most %d bytes", maxJobName)
	}
	for _, seed := range c.Seeds {
		if !isHostPort(seed) {
			return fmt.Errorf("seed %q is not of the form host:port", seed)
		}
	}
	if c.Advertise != "" && !isHostPort(c.Advertise) {
		return fmt.Errorf("the address to advertise, %q, is not of the form host:port", c.Advertise)
	}
	return nil
}

func isHostPort(address string) bool {
	name, port, err := net.SplitHostPort(address)
	number, _ := strconv.ParseUint(port, 10, 32)
	return err == nil && name != "" && number > 0 && number < 1<<16 && strconv.CanBackquote(name)
}
