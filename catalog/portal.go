package catalog

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Portal says where browsers reach the portal, and which OIDC provider signs them in.
type Portal struct {
	URL, Issuer, ClientID string
	// Claim holds a login name, followed by @ and Domain if that is given.
	Claim, Domain string
}

func (p *Portal) read(n *yaml.Node) error {
	if err := section(fields{
		"url": text(&p.URL), "issuer": text(&p.Issuer), "client_id": text(&p.ClientID), "claim": text(&p.Claim), "domain": text(&p.Domain),
	})(n); err != nil {
		return err
	}
	for _, address := range []string{p.URL, p.Issuer} {
		u, err := url.Parse(address)
		if address != "" && (err != nil || u.Scheme != "https" && (u.Scheme != "http" || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback())) {
			return fmt.Errorf("%.80q will not do: give an https:// address, or http:// for this host only", address)
		}
	}
	if (p.Issuer == "") != (p.ClientID == "") {
		return errors.New("give both issuer and client_id, or neither")
	}
	if p.URL != "" {
		p.URL = strings.TrimSuffix(p.URL, "/") + "/"
	}
	return nil
}
