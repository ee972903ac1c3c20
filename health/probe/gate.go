package probe

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/reprise/reprise/health"
)

// Outbox is the folder in which the gate leaves its report, for the agent to send when it can.
type Outbox string

type letter struct {
	Version int           `json:"version"`
	Report  health.Report `json:"report"`
}

func (o Outbox) path() string { return filepath.Join(string(o), "gate.json") }

// Leave replaces any earlier report.
func (o Outbox) Leave(report health.Report) error {
	content, err := json.Marshal(letter{1, report})
	if err == nil {
		err = os.MkdirAll(string(o), 0o711)
	}
	if err == nil {
		err = os.WriteFile(o.path()+".new", content, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(o.path()+".new", o.path())
}

// Deliver sends the report that waits, if it is from this boot, and then removes it.
func (o Outbox) Deliver(send func(health.Report) error) error {
	content, err := os.ReadFile(o.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var l letter
	if err == nil {
		err = json.Unmarshal(content, &l)
	}
	if err != nil || l.Version != 1 {
		return errors.Join(fmt.Errorf("%s cannot be read: run `reprise check gate` again", o.path()), err)
	}
	if _, booted := system(); l.Report.Time.After(booted) {
		if err := send(l.Report); err != nil {
			return err
		}
	}
	return os.Remove(o.path())
}
