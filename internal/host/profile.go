package host

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/muster/muster/algorithms"
)

// maxProfile is many times what `muster tune` writes.
const maxProfile = 1 << 20

// ReadProfile reads a tuning profile from a file.
func ReadProfile(path string) (*algorithms.Profile, error) {
	data, err := readLimited(path, maxProfile)
	var profile *algorithms.Profile
	if err == nil {
		profile, err = algorithms.ParseProfile(data)
	}
	return profile, explain("use the profile", path, err)
}

// CheckProfilePath says why WriteProfile would fail, before time is spent measuring.
func CheckProfilePath(path string) error {
	return withDraft(path, func(*os.File) error {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return errors.New("it is not a regular file")
		}
		return nil
	})
}

// WriteProfile replaces a file whole, or not at all.
func WriteProfile(path string, profile *algorithms.Profile) error {
	return withDraft(path, func(draft *os.File) error {
		encoder := json.NewEncoder(draft)
		encoder.SetIndent("", "  ")
		if err := errors.Join(encoder.Encode(profile), draft.Chmod(0o644), draft.Sync()); err != nil {
			return err
		}
		return os.Rename(draft.Name(), path)
	})
}

func withDraft(path string, use func(*os.File) error) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".profile-*")
	if err == nil {
		err = errors.Join(use(draft), draft.Close())
		_ = os.Remove(draft.Name()) // It is gone already if it was renamed.
	}
	return explain("write the profile", path, err)
}
