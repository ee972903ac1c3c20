package validate

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"html/template"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/reprise/reprise/doctor"
)

// Status is how a piece of evidence stands.
type Status string

// Only what was measured can pass. Attested is the site's own word.
const (
	Passed   Status = "passed"
	Attested Status = "stated"
	Missing  Status = "missing"
	Failed   Status = "failed"
)

func worse(a, b Status) Status {
	order := []Status{Passed, Attested, Missing, Failed}
	return order[max(slices.Index(order, a), slices.Index(order, b))]
}

// Evidence is one finding.
type Evidence struct {
	What     string `json:"what"`
	Status   Status `json:"status"`
	Measured string `json:"measured,omitempty"`
	Target   string `json:"target,omitempty"`
	Note     string `json:"note,omitempty"`
}

// Criterion stands as the worst of its evidence does.
type Criterion struct {
	Name     string     `json:"name"`
	Status   Status     `json:"status"`
	Evidence []Evidence `json:"evidence"`
}

// Report is the evidence of one validation.
type Report struct {
	Version int `json:"version"`
	// Verdict is fail if anything failed, unknown if anything is missing, and otherwise ok.
	Verdict     string           `json:"verdict"`
	Began       time.Time        `json:"began"`
	Ended       time.Time        `json:"ended"`
	Script      string           `json:"script"`
	SHA256      string           `json:"script_sha256"`
	Reservation string           `json:"reservation"`
	Partition   string           `json:"partition"`
	Nodes       []string         `json:"nodes"`
	Criteria    []Criterion      `json:"criteria"`
	Trials      []Trial          `json:"trials"`
	Doctor      []doctor.Finding `json:"doctor"`
}

//go:embed report.html
var pageText string

var page = template.Must(template.New("").Parse(pageText))

// Write saves the report in a folder, as evidence.html and evidence.json.
func (r Report) Write(folder string) error {
	var html bytes.Buffer
	data, err := json.MarshalIndent(r, "", "  ")
	if err := errors.Join(err, page.Execute(&html, r)); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(folder, "evidence.json"), append(data, '\n'), 0o644),
		os.WriteFile(filepath.Join(folder, "evidence.html"), html.Bytes(), 0o644))
}
