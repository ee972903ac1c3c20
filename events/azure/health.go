package azure

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/reprise/reprise/events"
)

// annotations are those that always end a VM's jobs. The rest are pauses, warnings or may be either.
var annotations = map[string]struct {
	kind        events.Type
	maintenance bool
}{
	"VirtualMachinePreempted":                               {kind: events.NodeEvicted},
	"VirtualMachineCrashed":                                 {kind: events.NodeFailed},
	"VirtualMachineHostCrashed":                             {kind: events.NodeFailed},
	"VirtualMachineHostRebootedForRepair":                   {kind: events.NodeFailed},
	"VirtualMachineMigrationInitiatedForRepair":             {kind: events.NodeFailed},
	"VirtualMachineMigrationInitiatedForPlannedMaintenance": {events.NodeFailed, true},
	"VirtualMachineRebootInitiatedForPlannedMaintenance":    {events.NodeFailed, true},
	"VirtualMachineDeallocationInitiated":                   {kind: events.NodeScaledDown},
}

func readAnnotation(at time.Time, data []byte) (finding, error) {
	var d struct {
		ResourceInfo struct {
			Properties struct {
				TargetResourceID, AnnotationName string
				OccurredTime                     time.Time
			}
		}
	}
	if err := json.Unmarshal(data, &d); err != nil {
		return finding{}, fmt.Errorf("its data is not resource health's: %w", err)
	}
	p := d.ResourceInfo.Properties
	means, resource := annotations[p.AnnotationName], strings.ToLower(p.TargetResourceID)
	return finding{means.kind, resource, cmp.Or(p.OccurredTime, at), events.Node{
		Reason: p.AnnotationName, Maintenance: means.maintenance, Identity: events.Identity{Resource: resource},
	}}, nil
}
