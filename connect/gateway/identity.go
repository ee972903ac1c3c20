package gateway

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/reprise/reprise/internal/account"
	"golang.org/x/sys/unix"
)

// maxBody leaves room for an event about each of some thousands of nodes.
const maxBody = 1 << 20

// noUID is that of a caller who is known only by name.
const noUID = -1

// caller is a user of the cluster.
type caller struct {
	uid   int
	name  string
	admin bool
}

// trusted holds for root, and for the user that the service runs as, who could read its keys anyway.
func (c caller) trusted() bool { return c.uid == 0 || c.uid == os.Geteuid() }

type peerKey struct{}

// withPeer asks the kernel who is at the other end of a Unix socket.
func withPeer(ctx context.Context, conn net.Conn) context.Context {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return ctx
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return ctx
	}
	_ = raw.Control(func(fd uintptr) { // with no peer known, the caller must show a credential
		if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			ctx = context.WithValue(ctx, peerKey{}, int(peer.Uid))
		}
	})
	return ctx
}

// An identifier says who sent a request with this body.
type identifier func(*http.Request, []byte) (caller, error)

func anybody(*http.Request, []byte) (caller, error) { return caller{uid: noUID}, nil }

func identify(w http.ResponseWriter, r *http.Request, know identifier) (call, error) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(10 * time.Second))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return call{}, refuse(http.StatusRequestEntityTooLarge, "the request is too slow, or over %d bytes", maxBody)
	}
	_ = control.SetReadDeadline(time.Time{})
	who, err := know(r, body)
	return call{r, who, body}, err
}

func (g *Gateway) byCluster(r *http.Request, body []byte) (_ caller, err error) {
	uid, known := r.Context().Value(peerKey{}).(int)
	if !known {
		if uid, err = g.Munge.Verify(r.Context(), r.Header.Get("Authorization"), r.Method, r.URL.RequestURI(), body); err != nil {
			return caller{}, refuse(http.StatusUnauthorized, "the service cannot tell who calls: %v", err)
		}
	}
	who := caller{uid: uid, name: account.Lookup(uid).Name}
	who.admin = who.trusted() || slices.Contains(g.Site.Service.Admins, who.name)
	return who, nil
}

func adminOnly(handle endpoint) endpoint {
	return func(ctx context.Context, c call) (any, error) {
		if !c.caller.admin {
			return nil, refuse(http.StatusForbidden, "only an administrator may do this: use root, or add %s to service.admins in the site file", c.caller.name)
		}
		return handle(ctx, c)
	}
}
