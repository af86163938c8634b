package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/muster/muster/actors"
	"github.com/muster/muster/internal/parcel"
	"github.com/muster/muster/messages"
)

const (
	// MaxClients is how many a member serves at once.
	MaxClients = 1024
	// lastReplies is how long a member that has left still tries to deliver replies.
	lastReplies = 5 * time.Second
)

var (
	errClientGone = errors.New("its client went away")
	errNotANode   = &messages.CollectiveError{
		Code: messages.CollectiveError_INVALID,
		Text: "muster: this member is a program with calls of its own, and tells clients only its status",
	}
)

// Server serves a member's clients.
type Server struct {
	history *History
	self    *messages.Member
	calls   bool
	log     *slog.Logger

	// reading ends when the member has left, and writing some time after.
	reading, writing         context.Context
	stopReading, stopWriting context.CancelFunc
	tasks                    sync.WaitGroup
}

// Serve takes clients until Close. Unless calls is set, they may only ask for the status.
// The history must have a view.
func Serve(history *History, clients <-chan net.Conn, self *messages.Member, calls bool, log *slog.Logger) *Server {
	s := &Server{history: history, self: self, calls: calls, log: log}
	s.reading, s.stopReading = context.WithCancel(context.Background())
	s.writing, s.stopWriting = context.WithCancel(context.Background())
	s.tasks.Go(func() { s.accept(clients) })
	return s
}

// Close sends the replies that are left, once the group has closed, and hangs up.
func (s *Server) Close() {
	s.stopReading()
	defer time.AfterFunc(lastReplies, s.stopWriting).Stop()
	s.tasks.Wait()
}

func (s *Server) accept(clients <-chan net.Conn) {
	slots := make(chan struct{}, MaxClients)
	for {
		select {
		case <-s.reading.Done():
			return
		case conn := <-clients:
			s.tasks.Go(func() { s.serve(conn, slots) })
		}
	}
}

func (s *Server) serve(conn net.Conn, slots chan struct{}) {
	c := &session{Server: s, conn: parcel.New(conn), open: make(map[uint64]context.CancelFunc)}
	defer c.conn.Free()
	defer c.conn.Close()
	defer context.AfterFunc(s.writing, c.conn.Close)()
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	default:
		c.fail(0, Describe(fmt.Errorf("it has %d clients, which is its limit", MaxClients)))
		return
	}
	defer context.AfterFunc(s.reading, func() { _ = conn.SetReadDeadline(time.Now()) })()
	welcome := &messages.Welcome{Member: s.self.Id, Host: s.self.Host, Node: s.calls, View: s.history.current().view}
	c.send(&messages.Parcel{Body: &messages.Parcel_Welcome{Welcome: welcome}}, parcel.Data{})
	s.log.Debug("a client has gone", "cause", c.run())
}

// session is one client's connection. When that ends, the client's calls are cancelled, and no others.
type session struct {
	*Server
	conn    *parcel.Conn
	replies sync.WaitGroup

	mu   sync.Mutex
	open map[uint64]context.CancelFunc
}

func (c *session) run() error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer c.replies.Wait()
	defer cancel(errClientGone)
	for {
		p, err := c.conn.Receive()
		if err != nil {
			return err
		}
		switch body := p.Body.(type) {
		case *messages.Parcel_Request:
			err = c.request(ctx, p, body.Request)
		case *messages.Parcel_StatusRequest:
			c.replies.Go(func() { c.status(ctx, p.Id, body.StatusRequest) })
		case *messages.Parcel_Next:
			c.next(ctx, p)
		case *messages.Parcel_Cancel:
			c.cancel(p.Id)
		default:
			err = errors.New("it sent a parcel that only a member may")
		}
		if err != nil {
			return err
		}
	}
}

// request starts a call even if its data is refused or never comes, so that it keeps its place in the order.
func (c *session) request(ctx context.Context, p *messages.Parcel, m *messages.CollectiveRequest) (err error) {
	gw, failure := c.history.route(p.KnownView, m)
	if !c.calls {
		failure = errNotANode
	}
	if failure != nil {
		err = c.conn.Skip(p)
		c.replies.Go(func() { c.fail(p.Id, failure) })
		return fatal(err)
	}
	var data, result parcel.Data
	reply := &messages.Parcel{Id: p.Id}
	call := gw.admit(m, p.DataLength)
	if call.refusal != nil {
		err = c.conn.Skip(p)
	} else if data, err = c.conn.Read(p); err != nil {
		call.refusal = fmt.Errorf("its data did not all come: %w", err)
	}
	call.allocate = func(size int) []byte {
		if reply.Overwrite = p.Overwrite && data.Shared() && worksInPlace(m, len(data.Bytes), size); reply.Overwrite {
			return data.Bytes
		}
		result = c.conn.Allocate(size)
		return result.Bytes
	}
	call.start(ctx, data.Bytes)
	c.track(p.Id, call.cancel)
	c.replies.Go(func() {
		response, failure := call.wait()
		c.cancel(p.Id)
		c.conn.Release(data)
		if failure != nil {
			c.conn.Release(result)
			c.fail(p.Id, failure)
		} else {
			reply.Body = &messages.Parcel_Response{Response: response}
			c.send(reply, result)
		}
	})
	return fatal(err)
}

func fatal(err error) error {
	if errors.Is(err, parcel.ErrAbandoned) {
		return nil
	}
	return err
}

func (c *session) next(ctx context.Context, p *messages.Parcel) {
	ctx, cancel := context.WithCancel(ctx)
	c.track(p.Id, cancel)
	c.replies.Go(func() {
		defer c.cancel(p.Id)
		if view, err := c.history.after(ctx, p.KnownView); err == nil {
			c.send(&messages.Parcel{Id: p.Id, Body: &messages.Parcel_View{View: view}}, parcel.Data{})
		} else if c.reading.Err() != nil {
			c.fail(p.Id, Describe(actors.ErrClosed))
		} else {
			c.fail(p.Id, Describe(err))
		}
	})
}

func (c *session) track(id uint64, cancel context.CancelFunc) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open[id] = cancel
}

func (c *session) cancel(id uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel := c.open[id]; cancel != nil {
		cancel()
		delete(c.open, id)
	}
}

func (c *session) status(ctx context.Context, id uint64, m *messages.StatusRequest) {
	if status, err := c.history.current().Status(ctx, m); err != nil {
		c.fail(id, Describe(err))
	} else {
		c.send(&messages.Parcel{Id: id, Body: &messages.Parcel_Status{Status: status}}, parcel.Data{})
	}
}

func (c *session) fail(id uint64, failure *messages.CollectiveError) {
	c.send(&messages.Parcel{Id: id, Body: &messages.Parcel_Error{Error: failure}}, parcel.Data{})
}

func (c *session) send(p *messages.Parcel, data parcel.Data) {
	c.conn.Send(context.Background(), p, data)
}
