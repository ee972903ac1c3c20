package project

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/internal/sheet"
)

const maxRows = 100_000

// Change makes a project, or alters the settings that it names.
type Change struct {
	Name     string            `json:"name"`
	Settings map[string]string `json:"settings,omitempty"`
	// Funds is the total that it should have been given, and Balance what it should have left.
	Funds   *catalog.Money `json:"funds,omitempty"`
	Balance *catalog.Money `json:"balance,omitempty"`
}

func layout() sheet.Layout {
	l := sheet.Layout{
		Columns:  map[string][]string{"project": {"account", "project name", "name"}, "funds": {"budget", "allocation"}, "balance": nil, "currency": nil},
		Required: [][]string{{"project"}},
		Numbers:  []string{"funds", "balance", "member-limit", "subsidy-cap", "max-nodes"},
		Dates:    []string{"start", "end"},
	}
	for _, s := range Settings {
		l.Columns[s.Name] = s.aliases
	}
	return l
}

// ReadCSV reads a project from each row, and lists the columns that it does not know.
// An empty cell clears its setting, but leaves the funds as they are.
func ReadCSV(file io.Reader, currency string) (changes []Change, ignored []string, err error) {
	layout := layout()
	list, err := sheet.Open(file, layout)
	if err == nil {
		err = list.InCurrency(currency, layout.Numbers...)
	}
	if err != nil {
		return nil, nil, err
	}
	lines := map[string]int{}
	err = list.Each(func(row sheet.Row) error {
		change := Change{Name: Name(row.Text("project")), Settings: map[string]string{}}
		switch line, twice := lines[change.Name]; {
		case change.Name == "total":
			return nil
		case twice:
			return fmt.Errorf("project %s is also on line %d: keep one", change.Name, line)
		case sheet.Foreign(row.Text("currency"), currency):
			return fmt.Errorf("%.40q is not the site's currency: convert the amounts to %s", row.Text("currency"), currency)
		case len(changes) == maxRows:
			return fmt.Errorf("there are over %d projects: split the file", maxRows)
		}
		lines[change.Name] = row.Line
		for _, s := range Settings {
			if list.Has(s.Name) {
				if change.Settings[s.Name], err = plain(row, s.Name, layout, currency); err != nil {
					return err
				}
			}
		}
		if change.Funds, err = amount(row, "funds", currency); err != nil {
			return err
		}
		if change.Balance, err = amount(row, "balance", currency); err != nil {
			return err
		}
		if change.Funds != nil && change.Balance != nil {
			return errors.New("it gives both funds and a balance: remove one of the columns")
		}
		changes = append(changes, change)
		return CheckName(change.Name)
	})
	return changes, list.Ignored, err
}

// plain gives a cell as it would be typed after a flag.
func plain(row sheet.Row, column string, layout sheet.Layout, currency string) (string, error) {
	switch text := row.Text(column); {
	case text == "" || Name(text) == "none":
		return "", nil
	case slices.Contains(layout.Numbers, column):
		number, err := row.Number(column, currency)
		return number.Round(6).String(), err
	case slices.Contains(layout.Dates, column):
		date, err := row.Date(column)
		return date.Format(time.DateOnly), err
	default:
		return text, nil
	}
}

func amount(row sheet.Row, column, currency string) (*catalog.Money, error) {
	if row.Text(column) == "" {
		return nil, nil
	}
	number, err := row.Number(column, currency)
	if err != nil {
		return nil, err
	}
	money, err := catalog.MoneyOf(number)
	return &money, err
}

// Row is a project with the total that it has been given, if it was ever funded.
type Row struct {
	Project
	Funds *catalog.Money
}

// WriteCSV writes what ReadCSV reads back as the same projects.
func WriteCSV(w io.Writer, rows []Row) error {
	header := []string{"project", "funds"}
	for _, s := range Settings {
		header = append(header, s.Name)
	}
	list := sheet.NewWriter(w, header...)
	for _, row := range rows {
		cells := []any{row.Name, ""}
		if row.Funds != nil {
			cells[1] = *row.Funds
		}
		for _, s := range Settings {
			cells = append(cells, s.Value(row.Project))
		}
		list.Row(cells...)
	}
	return list.Flush()
}
