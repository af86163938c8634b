package transport

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"math/big"
	"sync"
	"time"
)

// Keys are what a group derives from its secret.
type Keys struct {
	// Gossip encrypts and authenticates memberlist's packets.
	Gossip    []byte
	handshake []byte
	tls       func() (*tls.Config, error)
}

// DeriveKeys makes a key for each use. Jobs that share a secret still cannot read each other's gossip.
func DeriveKeys(secret, job string) (*Keys, error) {
	const size = 32
	material, err := hkdf.Key(sha256.New, []byte(secret), nil, "muster links", 2*size)
	if err != nil {
		return nil, err
	}
	gossip, err := hkdf.Key(sha256.New, []byte(secret), nil, "muster gossip "+job, size)
	if err != nil {
		return nil, err
	}
	return &Keys{
		Gossip:    gossip,
		handshake: material[:size],
		tls:       sync.OnceValues(func() (*tls.Config, error) { return tlsConfig(material[size:]) }),
	}, nil
}

// tlsConfig builds the one certificate that every holder of the secret can build,
// and trusts it alone, in both directions.
func tlsConfig(seed []byte) (*tls.Config, error) {
	const name = "muster"
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		DNSNames:     []string{name},
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		ServerName:                  name,
		RootCAs:                     trusted,
		ClientCAs:                   trusted,
		ClientAuth:                  tls.RequireAndVerifyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}, nil
}
