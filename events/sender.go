package events

import (
	"fmt"
	"slices"
	"strings"
)

// Role is a kind of sender. Each has its own subjects and may say only some things.
type Role string

// The roles.
const (
	Scheduler Role = "scheduler" // the connector, speaking for the scheduler
	Cloud     Role = "cloud"     // the cloud's own events
	Admin     Role = "admin"     // an administrator
	Job       Role = "job"       // one job, through the connector
	Agent     Role = "node"      // one node's agent
	Service   Role = "service"   // the functions
)

// Sender is who published an event. A job is named by its key and an agent by its node.
type Sender struct {
	Role Role
	Name string
}

// NodeTypes are what the cloud, the scheduler or an administrator can say of a node.
var NodeTypes = []Type{
	NodeProvisioning, NodeProvisionFailed, NodeReady, NodeEvictionNotice, NodeEvicted, NodeFailed, NodeScaledDown,
}

var maySay = map[Role][]Type{
	Scheduler: append([]Type{JobSubmitted, JobUpdated, JobStarted, JobMoved, JobEnded, AttemptEnded}, NodeTypes...),
	Cloud:     NodeTypes,
	Admin:     NodeTypes,
	Job:       {CheckpointCommitted, AttemptReported},
	Agent:     {NodeReady, NodeEvictionNotice, NodeEvicted, NodeFailed, HealthReported},
	Service:   {ChargePosted},
}

func (s Sender) prefix() string {
	return "reprise." + string(s.Role) + "." + Token(s.Name)
}

// subject is where the sender publishes events of a type: reprise.ROLE.NAME.TYPE.
func (s Sender) subject(kind Type) string { return s.prefix() + "." + kind.Short() }

// vouch returns who sent an event that arrived on the NATS subject, if they may say it.
func vouch(natsSubject string, kind Type, about string) (Sender, error) {
	tokens := strings.SplitN(strings.TrimPrefix(natsSubject, relayedPrefix), ".", 4)
	if len(tokens) < 4 || typePrefix+tokens[3] != string(kind) {
		return Sender{}, fmt.Errorf("an event of type %q does not belong on %s", kind, natsSubject)
	}
	sender := Sender{Role(tokens[1]), tokens[2]}
	if !slices.Contains(maySay[sender.Role], kind) {
		return Sender{}, fmt.Errorf("a sender in the role %s may not say %s", sender.Role, kind)
	}
	if sender.Role == Job || sender.Role == Agent {
		if Token(about) != sender.Name {
			return Sender{}, fmt.Errorf("%s %s may not speak for %q", sender.Role, sender.Name, about)
		}
		sender.Name = about
	}
	return sender, nil
}

// Token turns any text into one token of a NATS subject or key. No two texts share one.
func Token(text string) string {
	if text == "" {
		return "="
	}
	var token strings.Builder
	for _, b := range []byte(text) {
		if b == '-' || b == '_' || '0' <= b && b <= '9' || 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' {
			token.WriteByte(b)
		} else {
			fmt.Fprintf(&token, "=%02X", b)
		}
	}
	return token.String()
}
