package azure

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/events"
)

type cycleCloudData struct {
	Status, Reason, Message, ErrorCode string
	ClusterName, NodeArray, NodeName   string
	NodeID, ResourceID                 string
	VMSku, Priority                    string
	NodesRequested, NodesAdded         int
	// Timing is in seconds.
	Timing struct{ Started, Terminate, Deallocate float64 }
}

// Any other reason for a node's end is somebody's wish.
var endings = map[string]events.Type{
	"spotevicted": events.NodeEvicted, "vmdisappeared": events.NodeFailed, "allocationfailed": events.NodeProvisionFailed,
}

var tiers = map[string]catalog.Tier{"spot": catalog.Spot, "regular": catalog.Paygo}

func readCycleCloud(name string, at time.Time, data []byte, site *catalog.Site) (finding, error) {
	var d cycleCloudData
	if err := json.Unmarshal(data, &d); err != nil {
		return finding{}, fmt.Errorf("its data is not CycleCloud's: %w", err)
	}
	f := finding{subject: d.NodeName, at: at, Node: events.Node{
		Reason: d.Reason, Identity: events.Identity{ID: d.NodeID, Resource: strings.ToLower(d.ResourceID)},
	}}
	switch status := strings.ToLower(d.Status); name {
	case "clustersizeincreased":
		f.subject, f.Count = d.ClusterName+"/"+d.NodeArray, d.NodesAdded
		f.Reason = fmt.Sprintf("%d of %d nodes are being provisioned", d.NodesAdded, d.NodesRequested)
		if d.NodesAdded > 0 {
			f.kind = events.NodeProvisioning
		}
	case "nodeadded":
		f.kind = events.NodeProvisioning
	case "nodecreated", "nodestarted":
		if status == "succeeded" {
			f.kind = events.NodeReady
		} else if f.Reason = strings.Trim(d.ErrorCode+": "+d.Message, ": "); status == "failed" {
			f.kind = events.NodeProvisionFailed
		}
	case "nodeterminated", "nodedeallocated":
		// The status rates the deletion, so it matters only where nothing else ended the VM.
		if f.kind = endings[strings.ToLower(d.Reason)]; f.kind == "" && status != "failed" && status != "canceled" {
			f.kind = events.NodeScaledDown
		}
		// The event comes when the VM has been cleared away; it stopped when that began.
		f.at = at.Add(-seconds(max(d.Timing.Terminate, d.Timing.Deallocate)))
		if d.Timing.Started > 0 {
			f.Since = f.at.Add(-seconds(d.Timing.Started)).UTC()
		}
	}
	f.VM, f.Tier = d.VMSku, string(tiers[strings.ToLower(d.Priority)])
	// A size or priority that the site does not know cools no pool.
	if p, err := site.Partition(f.Tier + "-" + f.VM); err == nil && f.kind == events.NodeProvisionFailed {
		f.Partition = p.Name
	}
	return f, nil
}

func seconds(s float64) time.Duration {
	const tenYears = 10 * 365 * 24 * 3600
	return time.Duration(min(max(s, 0), tenYears) * float64(time.Second))
}
