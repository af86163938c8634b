package kv

import (
	"errors"
	"fmt"

	"github.com/muster/muster/messages"
)

// The store's limits. Sizes are in bytes.
const (
	MaxKeySize   = 4 << 10
	MaxValueSize = 16 << 20
	// MaxMessageSize bounds the keys and values of one request, and the values of one reply.
	MaxMessageSize = 64 << 20
	// MaxStoreSize bounds all keys and values together.
	MaxStoreSize = 1 << 30
	// MaxWaiting bounds the number of one member's waiting requests.
	MaxWaiting = 1 << 16
	// MaxWaitingSize bounds the keys that those requests name.
	MaxWaitingSize = 256 << 20
	// KeyOverhead is charged for each key in every total, so that tiny keys are bounded too.
	KeyOverhead = 64
)

// Validate returns why r would be refused whatever the store holds, or nil.
func Validate(r *messages.StoreRequest) error {
	if err := validateShape(r); err != nil {
		return err
	}
	for _, key := range r.Keys {
		if len(key) > MaxKeySize {
			return fmt.Errorf("key %s has %d bytes, and the limit is %d", quote(key), len(key), MaxKeySize)
		}
	}
	size := keysSize(r.Keys)
	for i, value := range r.Values {
		// Both values of a compare-and-set belong to its one key.
		if err := validateValueSize(r.Keys[min(i, len(r.Keys)-1)], len(value)); err != nil {
			return err
		}
		size += len(value)
	}
	if size > MaxMessageSize {
		return fmt.Errorf("the request has %d bytes, and the limit is %d; send fewer keys at once", size, MaxMessageSize)
	}
	return nil
}

func validateShape(r *messages.StoreRequest) error {
	if r == nil {
		return errors.New("the request is missing")
	}
	keys, values := len(r.Keys), 0
	switch r.Verb {
	case messages.StoreRequest_GET, messages.StoreRequest_WAIT, messages.StoreRequest_CHECK, messages.StoreRequest_DELETE:
	case messages.StoreRequest_SET:
		values = keys
	case messages.StoreRequest_ADD, messages.StoreRequest_COUNT:
		keys = 1
	case messages.StoreRequest_APPEND:
		keys, values = 1, 1
	case messages.StoreRequest_COMPARE_AND_SET:
		keys, values = 1, 2
	case messages.StoreRequest_CANCEL:
		keys = 0
	default:
		return fmt.Errorf("unknown verb %d", r.Verb)
	}
	if len(r.Keys) != keys {
		return fmt.Errorf("the number of keys is %d, and %v needs %d", len(r.Keys), r.Verb, keys)
	}
	if len(r.Values) != values {
		return fmt.Errorf("the number of values is %d, and this %v needs %d", len(r.Values), r.Verb, values)
	}
	return nil
}

func validateValueSize(key []byte, size int) error {
	if size > MaxValueSize {
		return fmt.Errorf("the value of %s would have %d bytes, and the limit is %d", quote(key), size, MaxValueSize)
	}
	return nil
}

func keysSize(keys [][]byte) int {
	size := len(keys) * KeyOverhead
	for _, key := range keys {
		size += len(key)
	}
	return size
}

// quote makes any bytes fit for a refusal, which protobuf requires to be valid UTF-8.
func quote(text []byte) string {
	const shown = 48
	if len(text) > shown {
		return fmt.Sprintf("%q…", text[:shown])
	}
	return fmt.Sprintf("%q", text)
}
