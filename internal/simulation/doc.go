// Package simulation runs the real functions, records, ledger and connector on a
// fake clock, against stand-ins for JetStream, a scheduler and a cloud, with faults
// drawn from a seed. It is all tests: see docs/faults.md.
package simulation
