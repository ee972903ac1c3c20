package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/reprise/reprise/events/azure"
)

// Metadata reads Scheduled Events from Azure's instance metadata service.
// It never acknowledges one: that would bring the event forward for every VM that it lists.
type Metadata struct {
	URL string
	vm  string
}

// The first call can take two minutes. The zero Transport uses no proxy, as the service requires.
var metadataClient = &http.Client{Transport: &http.Transport{}, Timeout: 150 * time.Second}

// Notices returns those that stand against this VM.
func (m *Metadata) Notices(ctx context.Context) ([]azure.Notice, error) {
	if m.vm == "" {
		document, err := m.get(ctx, "instance?api-version=2021-02-01")
		if err != nil {
			return nil, err
		}
		var instance struct{ Compute struct{ Name string } }
		if json.Unmarshal(document, &instance) != nil || instance.Compute.Name == "" {
			return nil, fmt.Errorf("%s does not give this VM's name: check --metadata-url", m.URL)
		}
		m.vm = instance.Compute.Name
	}
	document, err := m.get(ctx, "scheduledevents?api-version=2020-07-01")
	if err != nil {
		return nil, err
	}
	return azure.Notices(document, m.vm)
}

func (m *Metadata) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(m.URL, "/")+"/metadata/"+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Metadata", "true")
	response, err := metadataClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", m.URL, response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, 1<<20))
}
