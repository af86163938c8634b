package host

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/muster/muster/internal/transport"
	"github.com/muster/muster/messages"
)

// DialMember opens a client's connection to a member. With no secret it takes the local one.
func DialMember(ctx context.Context, address, secret string, encryption transport.Encryption) (conn net.Conn, err error) {
	if secret == "" {
		if secret, err = LocalSecret(); err != nil {
			return nil, fmt.Errorf("no secret: %w", err)
		}
	}
	keys, err := deriveKeys(secret, "")
	if err != nil {
		return nil, err
	}
	endpoint := transport.NewEndpoint(transport.Identity{Keys: keys, Encryption: encryption, Log: slog.New(slog.DiscardHandler)})
	defer endpoint.Close()
	return endpoint.Dial(ctx, address, messages.Introduction_CLIENT)
}

// LocalMembers returns the local addresses of the members in this network namespace. It finds none off Linux.
func LocalMembers() (addresses []string) {
	table, _ := os.ReadFile("/proc/net/unix")
	for field := range strings.FieldsSeq(string(table)) {
		if strings.HasPrefix(field, transport.LocalPrefix) {
			addresses = append(addresses, field)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
