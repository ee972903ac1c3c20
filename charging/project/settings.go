package project

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/reprise/reprise/catalog"
)

// Setting is one thing about a project that can be set, by a flag or by a column of CSV.
type Setting struct {
	Name, Help string
	// SiteOnly keeps it from the project's own administrators.
	SiteOnly bool

	aliases []string
	get     func(Project) string
	set     func(*Project, *catalog.Site, string) error
}

// Settings lists them all. An empty value, or "none", clears one.
var Settings = []Setting{
	{Name: "cost-code", Help: "the finance system's code for its charges", aliases: []string{"cost centre", "cost center"},
		get: func(p Project) string { return p.CostCode }, set: setCostCode},
	users("admins", "its allocation administrators, with commas between", func(p *Project) *[]string { return &p.Admins }, "administrators"),
	users("members", "who else may use it; with none listed, anybody may", func(p *Project) *[]string { return &p.Members }, "users"),
	{Name: "partitions", Help: "the only partitions that its jobs may use",
		get: func(p Project) string { return strings.Join(p.Partitions, " ") }, set: setPartitions},
	{Name: "max-nodes", Help: "the most nodes for one job", get: func(p Project) string { return unlessZero(p.MaxNodes) }, set: setMaxNodes},
	{Name: "max-time", Help: "the longest time limit for one job", get: func(p Project) string { return unlessZero(p.MaxTime) }, set: setMaxTime},
	limit("member-limit", "the most that one member may spend and hold", false, func(p *Project) *catalog.Money { return &p.MemberLimit }),
	day("start", "its first day, as 2027-03-01", func(p *Project) *time.Time { return &p.Start }),
	day("end", "its last day", func(p *Project) *time.Time { return &p.End }),
	{Name: "paygo", Help: "auto consents to moves to paygo for all its jobs, and never forbids them",
		get: func(p Project) string { return string(p.Paygo) }, set: setPaygo},
	limit("subsidy-cap", "the most that the institution pays for its evictions", true, func(p *Project) *catalog.Money { return &p.SubsidyCap }),
	{Name: "record-only", Help: "yes lifts its budget, so that its jobs are only recorded", SiteOnly: true,
		get: func(p Project) string { return unlessZero(p.RecordOnly) }, set: setRecordOnly},
}

// Value gives the setting as Set would take it.
func (s Setting) Value(p Project) string { return s.get(p) }

// Set applies settings by name.
func (p *Project) Set(site *catalog.Site, values map[string]string) error {
	for name, value := range values {
		i := slices.IndexFunc(Settings, func(s Setting) bool { return s.Name == name })
		if i < 0 {
			return fmt.Errorf("a project has no setting %.40q: see `reprise project set --help`", name)
		}
		if value = strings.TrimSpace(value); strings.EqualFold(value, "none") {
			value = ""
		}
		if err := Settings[i].set(p, site, value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if !p.End.IsZero() && p.End.Before(p.Start) {
		return fmt.Errorf("it would end on %s, before it starts: change one of the dates", p.End.Format(time.DateOnly))
	}
	return nil
}

func unlessZero[T comparable](value T) string {
	if value == *new(T) {
		return ""
	}
	return fmt.Sprint(value)
}

func split(list string) []string {
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// It is compiled on demand, since it takes megabytes and every job starts this program.
var userName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_.@$\\-]{0,63}$`) })

func users(name, help string, field func(*Project) *[]string, alias string) Setting {
	return Setting{Name: name, Help: help, aliases: []string{alias},
		get: func(p Project) string { return strings.Join(*field(&p), " ") },
		set: func(p *Project, _ *catalog.Site, list string) error {
			*field(p) = split(list)
			for _, user := range *field(p) {
				if !userName().MatchString(user) {
					return fmt.Errorf("%.70q is not a user's name: list login names, with commas or spaces between", user)
				}
			}
			return nil
		}}
}

func limit(name, help string, siteOnly bool, field func(*Project) *catalog.Money) Setting {
	return Setting{Name: name, Help: help, SiteOnly: siteOnly,
		get: func(p Project) string { return unlessZero(*field(&p)) },
		set: func(p *Project, _ *catalog.Site, text string) (err error) {
			if *field(p) = 0; text == "" {
				return nil
			}
			if *field(p), err = catalog.ParseMoney(text); err == nil && *field(p) <= 0 {
				err = fmt.Errorf("%s is no limit: give an amount above zero, or none", text)
			}
			return err
		}}
}

func day(name, help string, field func(*Project) *time.Time) Setting {
	return Setting{Name: name, Help: help, aliases: []string{name + " date"},
		get: func(p Project) string {
			if field(&p).IsZero() {
				return ""
			}
			return field(&p).Format(time.DateOnly)
		},
		set: func(p *Project, _ *catalog.Site, text string) (err error) {
			if *field(p), err = time.Parse(time.DateOnly, text); err != nil && text != "" {
				return fmt.Errorf("%.40q is not a date: write it like 2027-03-01", text)
			}
			return nil
		}}
}

func setCostCode(p *Project, _ *catalog.Site, code string) error {
	if len(code) > 100 || strings.ContainsFunc(code, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar }) {
		return fmt.Errorf("%.40q will not do: write one line of up to 100 bytes, and save a file as CSV UTF-8", code)
	}
	p.CostCode = code
	return nil
}

func setPartitions(p *Project, site *catalog.Site, list string) error {
	p.Partitions = split(list)
	for i, name := range p.Partitions {
		partition, err := site.Partition(name)
		if err != nil {
			return err
		}
		p.Partitions[i] = partition.Name
	}
	return nil
}

func setMaxNodes(p *Project, _ *catalog.Site, text string) error {
	if p.MaxNodes, _ = strconv.Atoi(text); p.MaxNodes < 1 && text != "" {
		return fmt.Errorf("%.40q is not a count: give a number from 1, or none", text)
	}
	return nil
}

// doubtfulTime is hours to a spreadsheet, and minutes to Slurm.
var doubtfulTime = regexp.MustCompile(`^\d+(:\d+)?$`)

func setMaxTime(p *Project, _ *catalog.Site, text string) error {
	if p.MaxTime = 0; text == "" {
		return nil
	} else if doubtfulTime.MatchString(text) {
		return fmt.Errorf("%.40q could be hours or minutes: write it like 48h or 48:00:00", text)
	}
	return p.MaxTime.Set(text)
}

func setPaygo(p *Project, _ *catalog.Site, text string) error {
	if p.Paygo = Paygo(strings.ToLower(text)); p.Paygo != "" && p.Paygo != PaygoAuto && p.Paygo != PaygoNever {
		return fmt.Errorf("%.40q will not do: write auto, never or none", text)
	}
	return nil
}

func setRecordOnly(p *Project, _ *catalog.Site, text string) error {
	text = strings.ToLower(text)
	if p.RecordOnly = text == "yes" || text == "true"; !p.RecordOnly && text != "no" && text != "false" && text != "" {
		return fmt.Errorf("%.40q is neither yes nor no", text)
	}
	return nil
}
