package agent_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/reprise/reprise/agent"
)

func TestARebootIsNewsOnlyIfItStartsWhileWatched(t *testing.T) {
	var id atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"compute": {"name": "vm_1", "resourceId": "/VMs/1"},
			"Events": [{"EventId": %q, "EventType": "Reboot", "EventStatus": "Started", "Resources": ["vm_1"]}]}`, id.Load())
	}))
	defer server.Close()
	metadata := agent.Metadata{URL: server.URL}
	for _, reboot := range []string{"past", "past", "present", "present"} {
		id.Store(reboot)
		notices, err := metadata.Notices(t.Context())
		if past := reboot == "past"; err != nil || len(notices) != 1 || notices[0].Started != past || notices[0].Deadline.IsZero() != past || notices[0].Identity.Resource != "/vms/1" {
			t.Errorf("the %s reboot reads as %+v, %v", reboot, notices, err)
		}
	}
}
