package health

import (
	"net/netip"
	"time"
)

// Task is a kind of work for an agent. What it runs for each is up to the node's own settings.
type Task string

// The tasks. Quick and Full are also the two suites.
const (
	Quick   Task = "quick"
	Full    Task = "full"
	Serve   Task = "serve"
	Measure Task = "measure"
)

// Order wakes an agent. It is repeated until it is answered, and holds no text that is ever run.
type Order struct {
	Run   string `json:"run"`
	Round int    `json:"round"`
	Task  Task   `json:"task"`
	// Server is where the other node of a pair listens.
	Server netip.AddrPort `json:"server,omitzero"`
	Within time.Duration  `json:"within"`
}

// Answer is the data of a health.reported event. Round 0 is the gate, which nobody ordered.
type Answer struct {
	Report
	Round int `json:"round"`
	// Listens is where the node would serve a pair. It is zero if it has no working port.
	Listens netip.AddrPort `json:"listens,omitzero"`
}
