package tests

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/host"
	"github.com/muster/muster/internal/parcel"
	"github.com/muster/muster/internal/transport"
	"github.com/muster/muster/messages"
)

const rightSecret, wrongSecret = "the-secret-of-our-job", "the-secret-of-another"

// startGuardedJob returns two working ranks, with their addresses and ids.
func startGuardedJob(t *testing.T) (ranks []*process, addresses, ids []string) {
	t.Helper()
	seed, secret := freeAddress(t), "MUSTER_SECRET="+rightSecret
	ranks = []*process{
		startRank(t, sumSteadily, settings(seed, secret, withRank(0), "MUSTER_LISTEN="+seed, "MUSTER_LOG=debug")...),
		startRank(t, sumSteadily, settings(seed, secret, withRank(1))...),
	}
	addresses = awaitWork(ranks)
	for _, address := range addresses {
		socket, err := host.DialMember(t.Context(), address, rightSecret, transport.EncryptOffHost)
		must(t, err)
		conn := parcel.New(socket)
		greeting, err := conn.Receive()
		conn.Close()
		must(t, err)
		ids = append(ids, greeting.GetWelcome().GetMember())
	}
	return ranks, addresses, ids
}

func keysOf(t *testing.T, secret string) *transport.Keys {
	t.Helper()
	keys, err := transport.DeriveKeys(secret, "ours\x00")
	must(t, err)
	return keys
}

func refusedForSecret(t *testing.T, attempt string, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), "it has another secret") {
		t.Errorf("%s with a wrong secret: got %v, want a refusal", attempt, err)
	}
}

func TestWrongSecretOpensNoConnection(t *testing.T) {
	t.Parallel()
	ranks, addresses, ids := startGuardedJob(t)
	cannotJoin(startRank(t, sumOnce, settings(addresses[0], "MUSTER_SECRET="+wrongSecret)...), ".*it has another secret")
	doors := []string{addresses[0]}
	if runtime.GOOS == "linux" {
		doors = append(doors, transport.LocalAddress(ids[0]))
	}
	for _, door := range doors {
		for tls, encryption := range map[string]transport.Encryption{"never": transport.EncryptNever, "always": transport.EncryptAlways} {
			// All but the secret is as rank 1 would have it.
			endpoint := transport.NewEndpoint(transport.Identity{
				ID: ids[1], Job: "ours", Size: 2, Keys: keysOf(t, wrongSecret), Encryption: encryption, Log: slog.New(slog.DiscardHandler),
			})
			for _, purpose := range []messages.Introduction_Purpose{messages.Introduction_LINK, messages.Introduction_GOSSIP} {
				_, err := endpoint.Dial(t.Context(), door, purpose)
				refusedForSecret(t, purpose.String(), err)
			}
			endpoint.Close()
			// Calls and status both need a client.
			refusedForSecret(t, "a client", askStatus(t.Context(), client.Config{Address: door, Secret: wrongSecret, TLS: tls}))
			must(t, askStatus(t.Context(), client.Config{Address: door, Secret: rightSecret, TLS: tls}))
		}
	}
	finishWork(t, ranks)
}

func askStatus(ctx context.Context, config client.Config) error {
	c, err := client.Dial(ctx, config)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	_, err = c.Status(ctx, 0)
	return err
}

// leaveNotice is memberlist's packet that says a member has left: in the clear, and under a secret.
func leaveNotice(t *testing.T, member, secret string) (plain, sealed []byte) {
	t.Helper()
	const userMessage, encryptionVersion = 8, 1
	body, err := proto.MarshalOptions{}.MarshalAppend([]byte{userMessage}, &messages.Leave{Member: member})
	must(t, err)
	block, err := aes.NewCipher(keysOf(t, secret).Gossip)
	must(t, err)
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	must(t, err)
	return slices.Concat(openStamp, body), slices.Concat(openStamp, gcm.Seal([]byte{encryptionVersion}, nil, body, nil))
}

func TestWrongSecretCannotChangeMembership(t *testing.T) {
	t.Parallel()
	ranks, addresses, ids := startGuardedJob(t)
	plain, sealed := leaveNotice(t, ids[1], wrongSecret)
	sendStray(t, "udp", addresses[0], plain)
	sendStray(t, "udp", addresses[0], sealed)
	ranks[0].expect(`(?s)(Decrypt packet failed.*){2}`)
	finishWork(t, ranks)
}
