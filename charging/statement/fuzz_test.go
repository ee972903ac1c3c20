package statement

import (
	"strings"
	"testing"
	"time"

	"github.com/reprise/reprise/charging/ledger"
)

func FuzzExport(f *testing.F) {
	f.Add("Date,Cost,Currency,MeterCategory,MeterName,AdditionalInfo\n2027-03-02,1.5e2,USD,Virtual Machines,HB120rs v3 Spot,\"{\"\"ServiceType\"\":\"\"x\"\"}\"\n")
	f.Add("Date,Cost,MeterCategory,MeterName\n2027-03-02,1e999999999,Storage,x\n")
	month := ledger.MonthOf(time.Date(2027, 3, 2, 0, 0, 0, 0, time.UTC))
	f.Fuzz(func(t *testing.T, file string) {
		bill, err := ReadExport(strings.NewReader(file), month, "", "USD")
		if err == nil && (len(bill) == 0 || len(bill) > maxMeters) {
			t.Fatalf("a bill of %d meters", len(bill))
		}
	})
}
