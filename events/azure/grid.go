package azure

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/events"
)

// MaxPayload is twice the most that Event Grid sends at once.
const MaxPayload = 2 << 20

// Meaning is what a payload comes to.
type Meaning struct {
	// Events about a VM whose node Azure does not name have its resource id as their subject.
	Events []events.Event
	// Notes say what gave no event, and why.
	Notes []string
}

func (m *Meaning) note(format string, args ...any) {
	m.Notes = append(m.Notes, fmt.Sprintf(format, args...))
}

// finding is what one of Azure's events says of a node. With no kind, it says nothing.
type finding struct {
	kind    events.Type
	subject string
	at      time.Time
	events.Node
}

// add keeps Azure's id, so that a second delivery is known for one.
func (m *Meaning) add(feed, id string, f finding) {
	if f.subject == "" || len(f.subject) > 1024 || f.at.Unix() <= 0 || f.at.Year() > 9999 {
		m.note("The event %.60q lacks its node or its time.", id)
		return
	}
	e := events.New(context.Background(), events.Sender{Role: events.Cloud, Name: feed}, f.kind, f.subject, f.at.UTC(), f.Node)
	if id = strings.Trim(id, " "); id != "" && !strings.ContainsAny(id, "\r\n") {
		e.Cloud.SetID(id)
	}
	m.Events = append(m.Events, e)
}

// gridEvent has the fields of Event Grid's own schema and of CloudEvents.
type gridEvent struct {
	ID, EventID     string
	Type, EventType string
	Time, EventTime stamp
	Data            json.RawMessage
}

// stamp also takes an offset without its colon, which CycleCloud's documented pattern may mean.
type stamp time.Time

func (s *stamp) UnmarshalText(text []byte) error {
	at, err := time.Parse("2006-01-02T15:04:05Z0700", string(text))
	if err != nil {
		at, err = time.Parse(time.RFC3339, string(text))
	}
	*s = stamp(at)
	return err
}

// Delivery reads what Event Grid posts: one event or an array, in either schema.
// One bad event does not spoil the rest, since Event Grid would drop them all.
func Delivery(body []byte, site *catalog.Site) (m Meaning, err error) {
	batch := []json.RawMessage{body}
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		batch = nil
		err = json.Unmarshal(body, &batch)
	}
	if err != nil {
		return m, fmt.Errorf("it is not JSON: %w", err)
	}
	var failure error
	failures := 0
	for i, item := range batch {
		if err := m.read(item, site); err != nil {
			failure, failures = err, failures+1
			m.note("Event %d cannot be read: %v.", i+1, err)
		}
	}
	if failures == len(batch) {
		return m, failure
	}
	return m, nil
}

func (m *Meaning) read(item []byte, site *catalog.Site) (err error) {
	var e gridEvent
	if err := json.Unmarshal(item, &e); err != nil {
		return err
	}
	kind, at := cmp.Or(e.EventType, e.Type), time.Time(cmp.Or(e.EventTime, e.Time))
	var feed string
	var found finding
	switch name, cycleCloud := strings.CutPrefix(strings.ToLower(kind), "microsoft.cyclecloud."); {
	case kind == "":
		return errors.New("it has no eventType or type, so it is no Event Grid event")
	case cycleCloud:
		feed = "cyclecloud"
		found, err = readCycleCloud(name, at, e.Data, site)
	case name == "microsoft.resourcenotifications.healthresources.resourceannotated":
		feed = "health"
		found, err = readAnnotation(at, e.Data)
	case kind == validationType:
		m.note("Event Grid's handshake: the webhook answers with validationResponse %.60q.", Validation([]byte("["+string(item)+"]")))
		return nil
	}
	if found.kind != "" {
		m.add(feed, cmp.Or(e.ID, e.EventID), found)
	} else if err == nil {
		m.note("%.100q changes no node.", strings.TrimSpace(kind+" "+found.Reason))
	}
	return err
}

const validationType = "Microsoft.EventGrid.SubscriptionValidationEvent"

// Validation returns the code that a delivery wants back, if it is Event Grid's handshake.
func Validation(body []byte) string {
	var batch []struct {
		EventType string
		Data      struct{ ValidationCode string }
	}
	if json.Unmarshal(body, &batch) != nil || len(batch) != 1 || batch[0].EventType != validationType {
		return ""
	}
	return batch[0].Data.ValidationCode
}
