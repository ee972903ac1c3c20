package charging

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/internal/sheet"
)

var workloadLayout = sheet.Layout{
	Columns: map[string][]string{
		"partition": nil, "nodes": nil, "time": {"run time", "walltime"}, "jobs": {"runs", "count"}, "checkpoint-every": nil,
	},
	Required: [][]string{{"partition"}, {"time"}},
	Numbers:  []string{"nodes", "jobs"},
}

// AddCSV counts in a kind of job from each row. The risk applies where a row does not say how often it saves.
func (p *Proposal) AddCSV(file io.Reader, site *catalog.Site, risk Risk, now time.Time) error {
	list, err := sheet.Open(file, workloadLayout)
	if err != nil {
		return err
	}
	return list.Each(func(row sheet.Row) error {
		partition, err := site.Partition(row.Text("partition"))
		nodes, nodesErr := countIn(row, "nodes")
		jobs, jobsErr := countIn(row, "jobs")
		runs, timeErr := durationIn(row, "time")
		if err := cmp.Or(err, nodesErr, jobsErr, timeErr, partition.Fits(catalog.Needs{Nodes: nodes, TimeLimit: runs})); err != nil {
			return err
		}
		own := risk
		if row.Text("checkpoint-every") != "" {
			every, err := durationIn(row, "checkpoint-every")
			if own.SaveEvery = catalog.Duration(every); err != nil {
				return err
			}
		}
		if !p.Add(site, Plan{Partition: partition, Nodes: nodes, Start: now, Time: runs}, own, jobs) {
			return ErrNoForecast
		}
		return nil
	})
}

// ErrNoForecast is for jobs that Add will not count.
var ErrNoForecast = fmt.Errorf("these jobs would be evicted over %d times their length, or cost too much to be real: checkpoint more often, or use paygo", hopeless)

func countIn(row sheet.Row, column string) (int, error) {
	if row.Text(column) == "" {
		return 1, nil
	}
	n, err := row.Number(column, "")
	if err == nil && (!n.IsInteger() || n.InexactFloat64() < 1 || n.InexactFloat64() > 1e9) {
		err = fmt.Errorf("%s: %s is not a count: give a whole number from 1", column, n)
	}
	return int(n.IntPart()), err
}

func durationIn(row sheet.Row, column string) (time.Duration, error) {
	text := row.Text(column)
	d, err := catalog.ParseDuration(text)
	// 12 and 12:00 are hours to a spreadsheet, and minutes to Slurm.
	if err != nil || d <= 0 || !strings.ContainsAny(text, "hms-") && strings.Count(text, ":") < 2 {
		return 0, fmt.Errorf("%s: %.40q is not a clear duration: write it like 12h or 12:00:00", column, text)
	}
	return d, nil
}
