package handler

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/reprise/reprise"
)

// The names in a package. The handler reads the last two if they are there.
const (
	executable = "handler"
	SiteFile   = "site.yaml"
	CAFile     = "ca.pem"
)

type binding struct {
	Name      string   `json:"name"`
	Type      string   `json:"type"`
	Direction string   `json:"direction"`
	AuthLevel string   `json:"authLevel,omitempty"`
	Methods   []string `json:"methods,omitempty"`
	Route     string   `json:"route,omitempty"`
	Schedule  string   `json:"schedule,omitempty"`
}

func (t trigger) bindings() []binding {
	if t.every > 0 {
		return []binding{{Name: timerBinding, Type: "timerTrigger", Direction: "in", Schedule: schedule(t.every)}}
	}
	return []binding{
		// The handler checks its own keys, so it is as safe outside the host as in it.
		{Name: requestBinding, Type: "httpTrigger", Direction: "in", AuthLevel: "anonymous", Methods: t.methods, Route: t.route},
		{Name: responseBinding, Type: "http", Direction: "out"},
	}
}

// schedule gives the six-field NCRONTAB form of a timer that fires at least that often.
func schedule(every time.Duration) string {
	switch {
	case every < time.Minute:
		return fmt.Sprintf("*/%d * * * * *", max(1, int(every.Seconds())))
	case every < time.Hour:
		return fmt.Sprintf("0 */%d * * * *", int(every.Minutes()))
	case every < 24*time.Hour:
		return fmt.Sprintf("0 0 */%d * * *", int(every.Hours()))
	}
	return "0 0 0 * * *"
}

// Package writes the zip that a Function App deploys, and returns the names in it.
// The same input gives the same bytes.
func Package(to io.Writer, program []byte, extra map[string][]byte) ([]string, error) {
	files := map[string][]byte{executable: program, "host.json": reprise.HostJSON}
	maps.Copy(files, extra)
	for _, t := range (App{}).triggers() {
		files[t.name+"/function.json"], _ = json.MarshalIndent(map[string][]binding{"bindings": t.bindings()}, "", "  ")
	}
	archive, names := zip.NewWriter(to), slices.Sorted(maps.Keys(files))
	for _, name := range names {
		header, mode := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)}, fs.FileMode(0o644)
		if name == executable {
			mode = 0o755
		}
		header.SetMode(mode)
		entry, err := archive.CreateHeader(header)
		if err == nil {
			_, err = entry.Write(files[name])
		}
		if err != nil {
			return nil, err
		}
	}
	return names, archive.Close()
}
