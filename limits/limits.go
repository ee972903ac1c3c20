// Package limits reads from CycleCloud and Azure how many more nodes a site may
// start, and tells their reasons for refusing one apart. It calls only the
// addresses that the site file names.
package limits

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/reprise/reprise/catalog"
)

// Free holds, by the name of a partition, what each limit still allows.
type Free map[string][]catalog.Limit

const (
	timeout  = 15 * time.Second
	maxReply = 32 << 20
)

// Read asks each source that the site names. One that fails does not hide the other's answer.
func Read(ctx context.Context, site *catalog.Site) (free Free, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	free = Free{}
	if site.Quotas.CycleCloud.URL != "" {
		if failed := free.fromCycleCloud(ctx, site); failed != nil {
			err = fmt.Errorf("CycleCloud's status cannot be read: %w; check limits.cyclecloud in the site file", failed)
		}
	}
	if site.Quotas.Azure.URL != "" {
		if failed := free.fromAzure(ctx, site); failed != nil {
			err = errors.Join(err, fmt.Errorf("the usages in Azure cannot be read: %w; check limits.azure in the site file", failed))
		}
	}
	return free, err
}

// newClient follows no redirect, since its requests carry credentials.
func newClient(caFile string) (*http.Client, error) {
	transport := &http.Transport{DisableKeepAlives: true}
	if caFile != "" {
		roots := x509.NewCertPool()
		if pem, err := os.ReadFile(caFile); err != nil || !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no certificate that can be read", caFile)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, nil
}

func get[T any](ctx context.Context, client *http.Client, address string, sign func(*http.Request)) (reply T, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return reply, err
	}
	sign(request)
	response, err := client.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("%s answered %d %s", request.URL.Host, response.StatusCode, http.StatusText(response.StatusCode))
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(&reply); err != nil {
		return reply, fmt.Errorf("the answer of %s is not the JSON expected: %w", request.URL.Host, err)
	}
	return reply, nil
}

func readSecret(path string) (string, error) {
	text, err := os.ReadFile(path)
	return strings.Trim(string(text), "\ufeff\r\n"), err
}
