package azure_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/events"
	"github.com/reprise/reprise/events/azure"
)

var noon = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

func node(kind, data string) string {
	return `{"eventId": "e1", "eventType": "Microsoft.CycleCloud.` + kind + `", "eventTime": "2027-03-01T12:00:00.000+0100", "data": {"nodeName": "n1", ` + data + `}}`
}

func annotated(name string) string {
	return `{"id": "e1", "type": "Microsoft.ResourceNotifications.HealthResources.ResourceAnnotated", "time": "2027-03-01T11:05:00Z", "data": {"resourceInfo":
		{"properties": {"targetResourceId": "/VMs/7", "occurredTime": "2027-03-01T12:00:00+01:00", "annotationName": "` + name + `"}}}}`
}

func scheduled(kind, status, notBefore, vm string) string {
	return fmt.Sprintf(`{"Events": [{"EventId": "e1", "EventType": %q, "EventStatus": %q, "NotBefore": %q, "Resources": ["other", %q]}]}`, kind, status, notBefore, vm)
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

var evicted = node("NodeTerminated", `"status": "Failed", "reason": "SpotEvicted", "timing": {"Started": 600, "Terminate": 90.5}`)

var payloads = map[string]string{
	evicted:             "node.evicted n1 10:58:29 since 10:48:29",
	"[" + evicted + "]": "node.evicted n1 10:58:29 since 10:48:29",
	`[7, {"eventType": "Microsoft.CycleCloud.NodeAdded", "data": {}}, ` + node("NodeAdded", `"nodeId": "a"`) + `]`: "node.provisioning n1 11:00:00",
	`{"Metadata": {}, "Data": {"req": {"Body": ` + quoted("["+evicted+"]") + `}}}`:                                 "node.evicted n1 10:58:29 since 10:48:29",
	`{"Metadata": {}, "Data": {"item": ` + quoted(quoted(evicted)) + `}}`:                                          "node.evicted n1 10:58:29 since 10:48:29",
	`{"Metadata": {}, "Data": {"item": ` + quoted(evicted) + `}}`:                                                  "node.evicted n1 10:58:29 since 10:48:29",
	`{"Metadata": {}, "Data": {"timer": {"IsPastDue": false}}}`:                                                    "",

	node("NodeCreated", `"status": "Succeeded"`):                                                              "node.ready n1 11:00:00",
	node("NodeStarted", `"status": "Canceled"`):                                                               "",
	node("NodeCreated", `"status": "Failed", "vmSku": "Standard_HB120rs_v2", "priority": "spot"`):             "node.provision_failed n1 11:00:00 spot-hbv2-120",
	node("NodeTerminated", `"reason": "AllocationFailed", "vmSku": "Standard_HC44rs", "priority": "regular"`): "node.provision_failed n1 11:00:00 paygo-hc-44",
	node("NodeCreated", `"status": "Failed", "vmSku": "Standard_New"`):                                        "node.provision_failed n1 11:00:00",
	node("NodeTerminated", `"reason": "VMDisappeared"`):                                                       "node.failed n1 11:00:00",
	node("NodeDeallocated", `"status": "Succeeded", "reason": "UserInitiated", "timing": {"Deallocate": 60}`): "node.scaled_down n1 10:59:00",
	node("NodeTerminated", `"status": "Failed", "reason": "Autoscaled"`):                                      "",
	node("ClusterSizeIncreased", `"clusterName": "c", "nodeArray": "a", "nodesAdded": 3`):                     "node.provisioning c/a 11:00:00",
	node("ClusterDeleted", `"clusterName": "c"`):                                                              "",
	`{"type": "Microsoft.Storage.BlobCreated"}`:                                                               "",

	annotated("VirtualMachinePreempted"):                            "node.evicted /vms/7 11:00:00",
	annotated("VirtualMachineHostCrashed"):                          "node.failed /vms/7 11:00:00",
	annotated("VirtualMachineRebootInitiatedForPlannedMaintenance"): "node.failed /vms/7 11:00:00 maintenance",
	annotated("VirtualMachineDeallocationInitiated"):                "node.scaled_down /vms/7 11:00:00",
	annotated("LiveMigrationSucceeded"):                             "",

	scheduled("Preempt", "Scheduled", "Mon, 01 Mar 2027 12:00:30 GMT", "VM_4"):   "node.eviction_notice VM_4 12:00:00 by 12:00:30",
	scheduled("Terminate", "Scheduled", "Mon, 01 Mar 2027 12:10:00 GMT", "vm_4"): "node.eviction_notice vm_4 12:00:00 by 12:10:00 maintenance",
	scheduled("Reboot", "Started", "", "vm_4"):                                   "node.failed vm_4 12:00:00 maintenance",
	scheduled("Preempt", "Scheduled", "", "vm_41"):                               "",
	scheduled("Freeze", "Scheduled", "", "vm_4"):                                 "",
	scheduled("SpotRebalanceRecommendation", "Scheduled", "", "vm_4"):            "",
	`{"compute": {"name": "vm_4"}}`:                                              "",
}

func TestWhatEachPayloadMeans(t *testing.T) {
	for payload, want := range payloads {
		meaning, err := azure.Decode([]byte(payload), catalog.Default(), "vm_4", noon)
		var got []string
		for _, e := range meaning.Events {
			data, _ := events.Data[events.Node](e)
			got = append(got, e.Type().Short(), e.Subject(), e.Time().Format(time.TimeOnly), data.Partition)
			if !data.Since.IsZero() {
				got = append(got, "since", data.Since.Format(time.TimeOnly))
			}
			if !data.Deadline.IsZero() {
				got = append(got, "by", data.Deadline.Format(time.TimeOnly))
			}
			if data.Maintenance {
				got = append(got, "maintenance")
			}
			if !strings.HasPrefix(e.Cloud.ID(), "e1") {
				t.Errorf("%s lost its id", payload)
			}
		}
		if told := strings.Join(strings.Fields(strings.Join(got, " ")), " "); err != nil || told != want || want == "" && len(meaning.Notes) == 0 {
			t.Errorf("%s\nmeans %q, %q, %v; want %q", payload, told, meaning.Notes, err, want)
		}
	}
}

func TestWhatIsNoPayloadIsRefused(t *testing.T) {
	for _, payload := range []string{"", "{", "[", "null", "{}", "[1, 2]", `{"Events": 3}`, `{"compute": {}}`, node("NodeCreated", `"timing": "long"`)} {
		if _, err := azure.Decode([]byte(payload), catalog.Default(), "", noon); err == nil {
			t.Errorf("%q was read", payload)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for payload := range payloads {
		f.Add([]byte(payload))
	}
	site := catalog.Default()
	f.Fuzz(func(t *testing.T, payload []byte) {
		meaning, _ := azure.Decode(payload, site, "", noon)
		for _, e := range meaning.Events {
			subject, body, err := events.Pack(e)
			if err == nil && len(e.Subject()) <= 255 {
				_, err = events.Unpack(subject, body)
			}
			if err != nil {
				t.Errorf("the bus would refuse %v: %v", e.Cloud, err)
			}
		}
	})
}
