// Package doctor holds the findings of checks on a site's set-up.
package doctor

// Finding is the result of one check. One that is not OK is a fault, or with
// Warning set a loss of speed or detail, and has a Mend.
type Finding struct {
	Name    string `json:"name"`
	OK      bool   `json:"ok"`
	Warning bool   `json:"warning,omitempty"`
	Detail  string `json:"detail"`
	Mend    string `json:"mend,omitempty"`
}

// Fine is a check that passed.
func Fine(name, detail string) Finding { return Finding{Name: name, OK: true, Detail: detail} }

// Fault is something that keeps Reprise from working.
func Fault(name, detail, mend string) Finding { return Finding{Name: name, Detail: detail, Mend: mend} }

// Warning is something that makes Reprise slower or less exact.
func Warning(name, detail, mend string) Finding {
	return Finding{Name: name, Warning: true, Detail: detail, Mend: mend}
}
