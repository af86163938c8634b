//go:build !linux

package parcel

import "errors"

func create(int) (int, []byte, error) { return 0, nil, errors.ErrUnsupported }
func attach(int) ([]byte, error)      { return nil, errors.ErrUnsupported }
func makePrivate([]byte, int)         {}
