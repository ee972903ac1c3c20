// Package azure reads Azure's payloads into what they mean for a node.
package azure

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/reprise/reprise/events"
)

// Notice is a Scheduled Event that will end the jobs on a VM.
type Notice struct {
	ID string
	// Name is the VM's name in Azure.
	Name string
	// Started means that the time has come. For maintenance it may also have passed,
	// since the event lingers after the VM is back.
	Started bool
	events.Node
}

// planned says which types of event end jobs, and whether they are maintenance.
// Others, such as Freeze, and types yet to be invented, end none.
var planned = map[string]bool{"preempt": false, "terminate": true, "reboot": true, "redeploy": true}

// Notices reads a Scheduled Events document, which also lists the events of the VM's neighbours.
// With no VM named, it gives those too.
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
		deadline, _ := http.ParseTime(e.NotBefore) // with none, the shortest notice is assumed
		for _, name := range e.Resources {
			if ends && (vm == "" || strings.EqualFold(name, vm)) {
				notices = append(notices, Notice{
					ID: e.EventID, Name: name, Started: strings.EqualFold(e.EventStatus, "Started"),
					Node: events.Node{Reason: e.EventType, Deadline: deadline, Maintenance: maintenance},
				})
			}
		}
	}
	return notices, nil
}

// Instance is what the metadata service says of the VM that asks.
type Instance struct {
	// Name is how Scheduled Events know it. It is not the host name.
	Name                       string
	ResourceID                 string
	VMSize, Priority, Location string
}

// ReadInstance reads the metadata service's instance document.
func ReadInstance(document []byte) (Instance, error) {
	var parsed struct{ Compute Instance }
	if json.Unmarshal(document, &parsed) != nil || parsed.Compute.Name == "" {
		return Instance{}, errors.New("it does not give the VM's name")
	}
	return parsed.Compute, nil
}
