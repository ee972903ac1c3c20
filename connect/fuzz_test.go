package connect_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/connect"
)

// A script's options travel in the connector's events, so no script may make them large, or impossible to write.
func FuzzScriptOptions(f *testing.F) {
	f.Add("--paygo=auto --max-cost 400 --fallback=hbv2,hc")
	f.Add("--finish-by=9999-12-31T23:59-23:00")
	f.Add("--fallback=" + strings.Repeat("hc,", 10_000) + "hc")
	f.Add("--fallback=hc" + strings.Repeat("_", 30_000))
	site := catalog.Default()
	f.Fuzz(func(t *testing.T, line string) {
		options, err := connect.ReadOptions(site, []byte("#!/bin/sh\n#REPRISE "+line), time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC))
		if err != nil {
			if len(err.Error()) > 2<<10 {
				t.Fatalf("a message of %d bytes", len(err.Error()))
			}
			return
		}
		if text, err := json.Marshal(options); err != nil || len(text) > 8<<10 {
			t.Fatalf("%d bytes, %v", len(text), err)
		}
	})
}
