package shell

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/muster/muster/messages"
)

const (
	pieceSize = 8 << 20
	// StepTimeout bounds each call of a broadcast after the first, unless the Caller has a timeout.
	// A client that dies between two calls is in neither, so only a timeout can tell.
	StepTimeout = time.Minute
	// farewell is how long a rank that gives up still tries to tell the others.
	farewell = time.Second
)

// transfer is one rank's part in the broadcast of a file. The ranks exchange reports
// at the start, before each piece, after the last and after the rename, so that one
// rank's problem stops all at the same step.
//
// Only the first exchange has the user's name, or a place in the group's order. The
// rest have a random name, so a client that dies cannot put the nodes out of step.
type transfer struct {
	Caller
	root int
	path string
	// The root has a source, and the others a draft unless their path is the root's own file.
	source *source
	draft  *draft
	offer  report // the root's first
	hash   hash.Hash
	// interrupted is why the user wants to stop, if so.
	interrupted func() error
}

// Broadcast copies the root's file to the path that each other rank gives, and returns its SHA-256.
// Once the size is known it calls progress, and writes each piece to the result.
func (c Caller) Broadcast(ctx context.Context, root int, path string, progress func(size int64) io.Writer) (checksum string, err error) {
	t := &transfer{Caller: c, root: root, path: path, hash: sha256.New(), interrupted: func() error { return context.Cause(ctx) }}
	defer t.release()
	// An interrupted rank goes on to its next report, where all the others hear of it.
	// Cancelling would tell nobody if the call had just succeeded.
	lingering, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(farewell, func() { cancel(context.Cause(ctx)) }) })()

	if err := t.begin(lingering); err != nil {
		return "", err
	}
	t.Name, t.Timeout = t.offer.Name, cmp.Or(t.Timeout, StepTimeout)
	return t.run(lingering, progress(t.offer.Size))
}

func (t *transfer) isRoot() bool { return t.Rank() == t.root }

func (t *transfer) explain(err error) error {
	if t.isRoot() {
		return fileError("read", t.path, err)
	}
	return fileError("write", t.path, err)
}

// open readies this rank's file, and returns its first report.
func (t *transfer) open() (own report, err error) {
	own = report{Root: t.root, Identity: identity(t.path)}
	if !t.isRoot() {
		t.draft, err = createDraft(t.path)
	} else if t.source, err = openSource(t.path); err == nil {
		own.Name, own.Size, own.Mode = "file-"+rand.Text(), t.source.info.Size(), t.source.info.Mode()
	}
	return own, t.explain(err)
}

func (t *transfer) begin(ctx context.Context) error {
	own, problem := t.open()
	reports, err := t.exchange(ctx, own, problem)
	if err != nil {
		if problem != nil {
			return fmt.Errorf("%w; also %w", problem, err)
		}
		return err
	}
	if err := unanimous(reports, "--root", func(r report) string { return strconv.Itoa(r.Root) }); err != nil {
		return err
	}
	if t.root < 0 || t.root >= t.Size() {
		return fmt.Errorf("--root %d is not a rank of this group of %d", t.root, t.Size())
	}
	t.offer = reports[t.root]
	for rank, r := range reports {
		// The root's own file is left alone, and need not be writable.
		if rank != t.root && r.Identity != "" && r.Identity == t.offer.Identity {
			if reports[rank].Problem = ""; rank == t.Rank() {
				t.release()
			}
		}
	}
	return problems(reports)
}

func (t *transfer) release() {
	if t.source != nil {
		_ = t.source.Close()
	}
	if t.draft != nil {
		t.draft.discard()
	}
	t.source, t.draft = nil, nil
}

func (t *transfer) run(ctx context.Context, progress io.Writer) (checksum string, err error) {
	problem, err := t.movePieces(ctx, progress)
	if err != nil {
		return "", err
	}
	checksum = hex.EncodeToString(t.hash.Sum(nil))
	if problem == nil {
		problem = t.seal()
	}
	if err := t.agree(ctx, report{Checksum: checksum}, problem); err != nil {
		return "", err
	}
	if t.draft != nil {
		problem = t.draft.publish()
	}
	t.interrupted = func() error { return nil } // It is too late to stop.
	return checksum, t.agree(ctx, report{}, problem)
}

// agree fails on every rank if any has a problem with its file, or has been interrupted.
func (t *transfer) agree(ctx context.Context, own report, problem error) error {
	reports, err := t.exchange(ctx, own, cmp.Or(t.explain(problem), t.interrupted()))
	if err != nil {
		return cmp.Or(t.interrupted(), err)
	}
	return cmp.Or(problems(reports), unanimous(reports, "the checksum", func(r report) string { return r.Checksum }))
}

// movePieces overlaps the disk with the network: while a piece travels, the root reads the
// next and the others write the last. A problem is one that the other ranks have yet to hear of.
func (t *transfer) movePieces(ctx context.Context, progress io.Writer) (problem, err error) {
	size := t.offer.Size
	buffers := [2][]byte{make([]byte, min(size, pieceSize)), make([]byte, min(size, pieceSize))}
	pieceAt := func(offset int64) []byte { return buffers[offset/pieceSize%2][:max(0, min(pieceSize, size-offset))] }
	disk := make(chan error, 1)
	var busy sync.WaitGroup
	defer busy.Wait()
	if t.isRoot() {
		disk <- t.useDisk(pieceAt(0))
	} else {
		disk <- nil
	}
	for offset := int64(0); offset < size; offset += pieceSize {
		piece := pieceAt(offset)
		if t.isRoot() {
			if problem = <-disk; problem == nil {
				busy.Go(func() { disk <- t.useDisk(pieceAt(offset + pieceSize)) })
			}
		}
		if err = t.agree(ctx, report{}, problem); err == nil {
			err = t.move(ctx, piece)
		}
		if err != nil {
			return nil, err
		}
		if !t.isRoot() {
			if problem = <-disk; problem == nil {
				busy.Go(func() { disk <- t.useDisk(piece) })
			}
		}
		_, _ = progress.Write(piece)
	}
	if problem == nil {
		problem = <-disk
	}
	return problem, nil
}

func (t *transfer) useDisk(piece []byte) (err error) {
	if t.source != nil {
		err = t.source.read(piece)
	} else if t.draft != nil {
		err = t.draft.write(piece)
	}
	t.hash.Write(piece)
	return err
}

func (t *transfer) move(ctx context.Context, piece []byte) error {
	request := &messages.CollectiveRequest{Operation: messages.Operation_BROADCAST, Root: int32(t.root), Count: int64(len(piece))}
	if t.isRoot() {
		request.Data = piece
	}
	response, err := t.call(ctx, request)
	if err != nil {
		// The call may have succeeded elsewhere, and those ranks now wait for a report.
		err, t.Timeout = cmp.Or(t.interrupted(), err), farewell
		_, _ = t.exchange(context.WithoutCancel(ctx), report{}, err)
	} else if !t.isRoot() {
		copy(piece, response.Data)
	}
	return err
}

func (t *transfer) seal() error {
	switch {
	case t.source != nil:
		return t.source.checkUnchanged()
	case t.draft != nil:
		return t.draft.seal(t.offer.Mode)
	}
	return nil
}
