package local

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/connect/gateway"
	"github.com/reprise/reprise/functions"
	"github.com/reprise/reprise/portal"
)

const portalPath = "/portal"

func withPortal(rest http.Handler, door *gateway.Gateway) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", rest)
	mux.Handle("GET /{$}", http.RedirectHandler(portalPath+"/", http.StatusFound))
	mux.Handle(portalPath+"/", portal.Handler(portalPath, door.Browsers()))
	return mux
}

// portalURL is where browsers find a listener, if the site does not say.
func portalURL(listener net.Addr, secure bool) string {
	address := url.URL{Scheme: "http", Host: listener.String(), Path: portalPath + "/"}
	if secure {
		address.Scheme = "https"
	}
	if host, port, _ := net.SplitHostPort(address.Host); net.ParseIP(host).IsUnspecified() {
		host, _ = os.Hostname()
		address.Host = net.JoinHostPort(host, port)
	}
	return address.String()
}

// AppPortal is the portal of a Function App, which finds NATS when it is first needed.
func AppPortal(open func(context.Context) (functions.Env, error), oidcSecret string) http.Handler {
	var mutex sync.Mutex
	var door *gateway.Gateway
	var browsers http.Handler
	current := func(env functions.Env) http.Handler {
		mutex.Lock()
		defer mutex.Unlock()
		if door == nil || door.Records != env.Records {
			door = &gateway.Gateway{Env: env, PortalURL: env.Site.Service.Portal.URL, OIDCSecret: oidcSecret, Ready: func() error { return nil }}
			browsers = door.Browsers()
		}
		return browsers
	}
	return portal.Handler("/api"+portalPath, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if env, err := open(r.Context()); err == nil {
			current(env).ServeHTTP(w, r)
			return
		}
		w.WriteHeader(http.StatusServiceUnavailable)
		_ = json.NewEncoder(w).Encode(api.Error{Message: "the service cannot reach NATS: try again shortly"}) // the caller has gone
	}))
}
