package requeue_test

import (
	"strings"
	"testing"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/requeue"
)

func TestDeadlines(t *testing.T) {
	paris := dawn.In(time.FixedZone("CET", 3600))
	for text, want := range map[string]time.Duration{
		"2027-03-01T09:00": 2 * time.Hour, "2027-03-01T09:00Z": 3 * time.Hour, "2027-03-02": 17 * time.Hour,
		"+90m": 90 * time.Minute, "now+1-0": 24 * time.Hour,
	} {
		var options requeue.Options
		if err := options.Set(catalog.Default(), requeue.Option{Name: "finish-by", Value: text}, paris); err != nil || options.FinishBy.Sub(dawn) != want {
			t.Errorf("%s is %s away (%v), want %s", text, options.FinishBy.Sub(dawn), err, want)
		}
	}
}

func TestADeadlineThatHasPassedIsRefused(t *testing.T) {
	err := new(requeue.Options).Set(catalog.Default(), requeue.Option{Name: "finish-by", Value: "2020-01-01"}, dawn)
	if err == nil || !strings.Contains(err.Error(), "has passed") {
		t.Error(err)
	}
}

func FuzzOptions(f *testing.F) {
	for _, known := range requeue.OptionHelp {
		f.Add(known.Name, "-1")
	}
	f.Add("pay\ngo", "auto")
	site := catalog.Default()
	f.Fuzz(func(t *testing.T, name, value string) {
		var options requeue.Options
		err := options.Set(site, requeue.Option{Name: name, Value: value}, dawn)
		if err != nil && strings.Contains(err.Error(), "\n") || err == nil && (options.MaxCost < 0 || options.MaxAttempts < 0) {
			t.Errorf("--%q=%q gave %+v, %v", name, value, options, err)
		}
	})
}
