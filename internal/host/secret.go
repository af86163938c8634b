package host

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/transport"
)

// minSecret keeps a secret beyond guessing by someone who has recorded a handshake.
const minSecret = 16

func keysFor(o Options, p *port) (*transport.Keys, error) {
	secret, err := secretFor(o, p)
	if err != nil {
		return nil, err
	}
	return deriveKeys(secret, o.Job+"\x00"+o.Launch)
}

func deriveKeys(secret, job string) (*transport.Keys, error) {
	if secret = strings.TrimSpace(secret); len(secret) < minSecret {
		return nil, fmt.Errorf("the secret has %d characters, and needs at least %d", len(secret), minSecret)
	}
	return transport.DeriveKeys(secret, job)
}

func secretFor(o Options, p *port) (string, error) {
	switch {
	case o.Secret != "":
		return o.Secret, nil
	case !p.streams.Addr().(*net.TCPAddr).IP.IsLoopback() || !p.advertise.IP.IsLoopback(),
		slices.ContainsFunc(o.RailIPs, func(ip netip.Addr) bool { return !ip.IsLoopback() }):
		return "", errors.New("a group that reaches beyond this host needs a secret; give every member the same MUSTER_SECRET or Config.Secret")
	case o.Size == 1 && o.Listen == "":
		return rand.Text(), nil
	}
	secret, err := userSecret()
	if err != nil {
		return "", fmt.Errorf("cannot keep a secret for this user: %w; set MUSTER_SECRET or Config.Secret instead", err)
	}
	return secret, nil
}

// GivenSecret returns the secret that MUSTER_SECRET holds or MUSTER_SECRET_FILE names, if either is set.
func GivenSecret() (string, error) {
	secret, path := Variable("SECRET"), Variable("SECRET_FILE")
	if secret != "" || path == "" {
		return secret, nil
	}
	return ReadSecret(path)
}

// maxSecretFile keeps a wrong path, such as a device, from being read for ever.
const maxSecretFile = 4 << 10

// ReadSecret reads a secret from a file, as an editor may have saved it.
func ReadSecret(path string) (string, error) {
	data, err := readLimited(path, maxSecretFile)
	secret := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if err == nil && secret == "" {
		err = errors.New("it is empty")
	}
	return secret, explain("read the secret in", path, err)
}

// LocalSecret returns the secret that is given, or else the user's own.
func LocalSecret() (string, error) {
	if secret, err := GivenSecret(); secret != "" || err != nil {
		return secret, err
	}
	secret, err := userSecret()
	return strings.TrimSpace(secret), err
}

// userSecret reads the secret that one user's members on this host share, or makes it.
func userSecret() (string, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "muster", "secret")
	secret, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createSecret(path); err == nil {
			secret, err = os.ReadFile(path)
		}
	}
	return string(secret), err
}

// createSecret links a whole file into place, so that of members that start together one wins.
func createSecret(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft := path + "." + rand.Text()
	defer func() { _ = os.Remove(draft) }()
	if err := os.WriteFile(draft, []byte(rand.Text()+"\n"), 0o600); err != nil {
		return err
	}
	if err := os.Link(draft, path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
