package project

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/reprise/reprise/catalog"
)

// Whatever a spreadsheet's row makes of a project can be stored.
func FuzzProjects(f *testing.F) {
	f.Add("Account;Budget;Members;Partitions;Max nodes;Max time;Member limit;End date;Paygo\nchem;5.000,50;cy, bo;paygo-F2Sv2;8;48:00:00;99,50;31/12/2027;Never\n")
	f.Add("project,end\nchem,9999-12-31\n")
	site := catalog.Default()
	f.Fuzz(func(t *testing.T, file string) {
		changes, _, err := ReadCSV(strings.NewReader(file), "USD")
		if err != nil {
			return
		}
		for _, change := range changes {
			p := Project{Name: change.Name}
			if err := CheckName(p.Name); err != nil {
				t.Fatal(err)
			}
			if p.Set(site, change.Settings) != nil {
				continue
			}
			if _, err := json.Marshal(p); err != nil || p.MaxNodes < 0 || p.MaxTime < 0 || p.MemberLimit < 0 {
				t.Fatalf("%+v: %v", p, err)
			}
		}
	})
}
