package main

import (
	"io"
	"os"

	"golang.org/x/term"
)

// colours has the terminal's code for each word that gives a verdict.
var colours = map[string]string{
	"error": "31", "failed": "31", "FAIL": "31",
	"warning": "33", "warn": "33", "missing": "33",
	"passed": "32", "ok": "32",
	"advice": "36", "stated": "36",
}

// paint colours a verdict if w is a terminal whose user has not asked otherwise.
func paint[Word ~string](w io.Writer, verdict Word) string {
	file, ok := w.(*os.File)
	code := colours[string(verdict)]
	if !ok || code == "" || !term.IsTerminal(int(file.Fd())) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return string(verdict)
	}
	return "\x1b[" + code + "m" + string(verdict) + "\x1b[0m"
}
