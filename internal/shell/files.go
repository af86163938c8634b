package shell

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/muster/muster/internal/host"
)

// syncEvery bounds what a draft leaves unsynced, so that its last sync cannot outlast the other ranks' timeout.
const syncEvery = 256 << 20

// fileError names the file as the user did, and never a temporary one.
func fileError(attempt, path string, err error) error {
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("cannot %s %q: %w", attempt, path, err)
}

// statRegular keeps a pipe from blocking the open, and a device from being replaced.
func statRegular(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return info, err
}

// identity is equal for two paths to one file of one host, and empty if there is no file.
func identity(path string) string {
	info, err := statRegular(path)
	if err != nil {
		return ""
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(host.Key(), stat.Dev, stat.Ino, info.Size(), info.ModTime().UnixNano())
}

// source is the root's file.
type source struct {
	*os.File
	info fs.FileInfo
}

var errChanged = errors.New("it changed while it was being sent")

func openSource(path string) (*source, error) {
	info, err := statRegular(path)
	if err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return &source{f, info}, nil
}

func (s *source) read(piece []byte) error {
	_, err := io.ReadFull(s, piece)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errChanged
	}
	return err
}

// checkUnchanged is for when all has been read.
func (s *source) checkUnchanged() error {
	now, err := s.Stat()
	if err != nil {
		return err
	}
	if more, _ := s.Read(make([]byte, 1)); more > 0 || !now.ModTime().Equal(s.info.ModTime()) {
		return errChanged
	}
	return nil
}

// draft is a file that gets its final name only when it is whole.
type draft struct {
	file     *os.File
	final    string
	unsynced int
}

func createDraft(path string) (*draft, error) {
	if _, err := statRegular(path); err != nil && (path == "" || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // As cp does, write through a link.
	}
	dir, _ := filepath.Split(path)
	f, err := os.CreateTemp(cmp.Or(dir, "."), ".muster-*.part")
	if err != nil {
		return nil, err
	}
	return &draft{file: f, final: path}, nil
}

func (d *draft) write(piece []byte) error {
	_, err := d.file.Write(piece)
	if d.unsynced += len(piece); err == nil && d.unsynced >= syncEvery {
		d.unsynced, err = 0, d.file.Sync()
	}
	return err
}

func (d *draft) seal(mode fs.FileMode) error {
	return cmp.Or(d.file.Chmod(mode.Perm()), d.file.Sync(), d.file.Close())
}

func (d *draft) publish() error {
	if err := os.Rename(d.file.Name(), d.final); err != nil {
		return err
	}
	if dir, err := os.Open(filepath.Dir(d.final)); err == nil {
		_, _ = dir.Sync(), dir.Close() // Not every file system can sync a directory.
	}
	return nil
}

// discard does nothing to a draft that is published.
func (d *draft) discard() {
	_, _ = d.file.Close(), os.Remove(d.file.Name())
}
