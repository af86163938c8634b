package host

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/muster/muster/internal/transport"
)

// ParseLinks reads the names of a transport and of a TLS setting, either of which may be empty.
func ParseLinks(transportName, tlsName string) (sharedMemory bool, encryption transport.Encryption, err error) {
	sharedMemory, badTransport := choose("transport", transportName, []string{"shm", "tcp"}, true, false)
	encryption, badTLS := choose("TLS", tlsName, []string{"auto", "always", "never"},
		transport.EncryptOffHost, transport.EncryptAlways, transport.EncryptNever)
	return sharedMemory, encryption, cmp.Or(badTransport, badTLS)
}

// choose returns the value that goes with a name. The first is the default.
func choose[T any](setting, name string, names []string, values ...T) (T, error) {
	for i := range names {
		if name == "" || strings.EqualFold(name, names[i]) {
			return values[i], nil
		}
	}
	return values[0], fmt.Errorf("%s is %q, and must be one of: %s", setting, name, strings.Join(names, ", "))
}
