package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// SetupTimeout bounds a handshake and the greeting after it.
	SetupTimeout = 5 * time.Second
	dialTimeout  = 1500 * time.Millisecond
	// unackedTimeout ends a connection across a partition, so that healing
	// does not wait for TCP's ever longer retransmissions.
	unackedTimeout = 5 * time.Second
	// maxHandshakes bounds the strangers on the port. The oldest makes way.
	maxHandshakes = 256
	acceptPause   = 50 * time.Millisecond
)

var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: time.Second}

// An Endpoint is a peer's port, TCP and UDP.
type Endpoint struct {
	Packets  *net.UDPConn
	listener net.Listener
	tls      *tls.Config
}

// Listen binds the port.
func Listen(address string, secret []byte) (*Endpoint, error) {
	config, err := tlsConfig(secret)
	if err != nil {
		return nil, err
	}
	listening := net.ListenConfig{KeepAliveConfig: keepAlive, Control: limitUnacked}
	listening.SetMultipathTCP(false)
	listener, err := listening.Listen(context.Background(), "tcp", address)
	if err != nil {
		return nil, err
	}
	packets, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(listener.Addr().(*net.TCPAddr).AddrPort()))
	if err != nil {
		listener.Close()
		return nil, err
	}
	return &Endpoint{Packets: packets, listener: listener, tls: config}, nil
}

func limitUnacked(_, _ string, raw syscall.RawConn) error {
	var refused error
	err := raw.Control(func(fd uintptr) {
		refused = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(unackedTimeout.Milliseconds()))
	})
	return errors.Join(err, refused)
}

// Addr returns the bound address.
func (e *Endpoint) Addr() *net.TCPAddr { return e.listener.Addr().(*net.TCPAddr) }

// Close frees the port.
func (e *Endpoint) Close() {
	e.listener.Close()
	e.Packets.Close()
}

// Serve calls handle, in a goroutine, with each connection that proves the
// secret. It returns once the endpoint is closed. Connections end with ctx.
func (e *Endpoint) Serve(ctx context.Context, handle func(*Conn)) {
	var strangers [maxHandshakes]atomic.Pointer[net.TCPConn]
	for i := 0; ; i++ {
		accepted, err := e.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, most likely
			time.Sleep(acceptPause)
			continue
		}
		tcp, slot := accepted.(*net.TCPConn), &strangers[i%maxHandshakes]
		if oldest := slot.Swap(tcp); oldest != nil {
			oldest.Close()
		}
		go func() {
			conn, err := e.secure(ctx, tcp, tls.Server)
			slot.CompareAndSwap(tcp, nil)
			if err == nil {
				handle(conn)
			}
		}()
	}
}

// Dial connects to a peer. The connection ends with ctx, and has SetupTimeout as its deadline.
func (e *Endpoint) Dial(ctx context.Context, address string) (*Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout, KeepAliveConfig: keepAlive, Control: limitUnacked}
	dialed, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return e.secure(ctx, dialed.(*net.TCPConn), tls.Client)
}

func (e *Endpoint) secure(ctx context.Context, tcp *net.TCPConn, side func(net.Conn, *tls.Config) *tls.Conn) (*Conn, error) {
	raw, err := tcp.SyscallConn()
	if err != nil {
		tcp.Close()
		return nil, err
	}
	socket := &socket{TCPConn: tcp, raw: raw}
	conn := &Conn{Conn: side(socket, e.tls), socket: socket, detach: context.AfterFunc(ctx, func() { tcp.Close() })}
	conn.Expect(SetupTimeout)
	if err := conn.Handshake(); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
