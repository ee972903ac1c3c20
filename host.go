// Package reprise holds the files at the root of the repository that the program carries.
package reprise

import _ "embed" // for HostJSON

// HostJSON configures the Azure Functions host.
//
//go:embed host.json
var HostJSON []byte
