// Package azure reads Azure's payloads into what they mean for a node.
package azure

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/reprise/reprise/events"
)

// Notice is a Scheduled Event that will end the jobs on a VM.
type Notice struct {
	ID string
	// Started means that the time has come. For maintenance it may also have passed,
	// since the event lingers after the VM is back.
	Started bool
	events.Node
}

// planned says which types of event end jobs, and whether they are maintenance.
// Others, such as Freeze, and types yet to be invented, end none.
var planned = map[string]bool{"preempt": false, "terminate": true, "reboot": true, "redeploy": true}

// Notices reads a Scheduled Events document, which also lists the events of the VM's neighbours.
func Notices(document []byte, vm string) ([]Notice, error) {
	var parsed struct {
		Events []struct {
			EventID, EventType, EventStatus, NotBefore string
			Resources                                  []string
		}
	}
	if err := json.Unmarshal(document, &parsed); err != nil {
		return nil, fmt.Errorf("not a Scheduled Events document: %w", err)
	}
	var notices []Notice
	for _, e := range parsed.Events {
		maintenance, ends := planned[strings.ToLower(e.EventType)]
		if !ends || !slices.ContainsFunc(e.Resources, func(name string) bool { return strings.EqualFold(name, vm) }) {
			continue
		}
		deadline, _ := http.ParseTime(e.NotBefore) // with none, the shortest notice is assumed
		notices = append(notices, Notice{
			ID: e.EventID, Started: strings.EqualFold(e.EventStatus, "Started"),
			Node: events.Node{Reason: e.EventType, Deadline: deadline, Maintenance: maintenance},
		})
	}
	return notices, nil
}
