package project

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/reprise/reprise/catalog"
)

func read(file string) (Row, error) {
	changes, _, err := ReadCSV(strings.NewReader(file), "EUR")
	if err != nil || len(changes) == 0 {
		return Row{}, err
	}
	row := Row{Project{Name: changes[0].Name}, changes[0].Funds}
	err = row.Set(catalog.Default(), changes[0].Settings)
	return row, err
}

func TestAProjectSurvivesASpreadsheet(t *testing.T) {
	want := Row{Project{
		Name: "chem-01", CostCode: "=0042", Admins: []string{"ada"}, Members: []string{"bo", "cy"}, Partitions: []string{"paygo-fsv2-2"},
		MaxNodes: 8, MaxTime: catalog.Duration(48 * time.Hour), MemberLimit: 99_500_000, Paygo: PaygoNever, RecordOnly: true,
		Start: time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC), End: time.Date(2027, 12, 31, 0, 0, 0, 0, time.UTC),
	}, new(5000 * catalog.Unit)}
	var exported strings.Builder
	if err := WriteCSV(&exported, []Row{want}); err != nil || !strings.Contains(exported.String(), ",'=0042,") {
		t.Fatal(&exported, err)
	}
	for _, file := range []string{exported.String(), "\ufeffAllocations 2027;;\r\n" +
		"Account;Budget (€);Cost centre;Admins;Members;Partitions;Max nodes;Max time;Member limit;Start date;End date;Paygo;Record only\r\n" +
		"CHEM-01;5.000 €;=0042;ada;cy, bo;paygo-F2Sv2;8,0;48:00:00;99,50;01/03/2027;31/12/2027;Never;TRUE\r\nTotal;5.000 €\r\n",
	} {
		if got, err := read(file); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s\ngives %+v, %v", file, got, err)
		}
	}
}

func TestANoteInAHeadingIsNoOtherCurrency(t *testing.T) {
	for _, heading := range []string{"funds (EUR)", "Funds (euros)", "funds (all years, inc. VAT)"} {
		if got, err := read("project;" + heading + ";currency\nchem;5;eur"); err != nil || *got.Funds != 5*catalog.Unit {
			t.Errorf("%s: %+v, %v", heading, got, err)
		}
	}
}

func TestAWrongProjectIsRefused(t *testing.T) {
	for file, want := range map[string]string{
		"project\nchem\nCHEM":                           "line 3: project chem is also on line 2",
		"project,funds (GBP)\nchem,5":                   `line 1: the column "funds (GBP)" is not in the site's currency`,
		"project,budget [usd]\nchem,5":                  "not in the site's currency",
		"project,balance £\nchem,5":                     "not in the site's currency",
		"project,funds (₹)\nchem,5":                     "not in the site's currency",
		"project,member limit (Pounds)\nchem,5":         "not in the site's currency",
		"project,funds,currency\nchem,5,GBP":            `line 2: "GBP" is not the site's currency`,
		"project\nchem 01":                              "not a project's name",
		"project,funds,balance\nchem,1,2":               "both funds and a balance",
		"project,max time\nchem,48:00":                  "hours or minutes",
		"project,members\nchem,a=b":                     "not a user's name",
		"project,partitions\nchem,spot-hc-45":           "such as spot-hc-44",
		"project,member limit\nchem,0":                  "above zero",
		"project,cost code\nchem,caf\xe9":               "CSV UTF-8",
		"project,start,end\nchem,2027-03-02,2027-03-01": "before it starts",
	} {
		if _, err := read(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", file, err)
		}
	}
}

func TestAProjectRunsFromItsFirstDayThroughItsLast(t *testing.T) {
	day := time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	for after, barred := range map[time.Duration]bool{-1: true, 0: false, 24*time.Hour - 1: false, 24 * time.Hour: true} {
		if bar := (Project{Start: day, End: day}).Bars("ada", day.Add(after)); (bar != "") != barred {
			t.Errorf("after %s: %q", after, bar)
		}
	}
}
