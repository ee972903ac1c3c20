package script

import (
	"strings"
)

func repriseDirectives(text []byte) ([]Directive, error) {
	var directives []Directive
	for l := range lines(text) {
		rest, ok := cutReprise(l.text)
		if !ok {
			continue
		}
		// Ignored, it might fail to forbid spending. Honoured, it might give
		// consent that was meant for another script, written by a here-document.
		if l.late {
			return nil, faultAt(l.number, "#REPRISE comes after the first command: move it up beside the #SBATCH lines")
		}
		words, err := split(l.number, rest)
		if err != nil {
			return nil, err
		}
		for i := 0; i < len(words); i++ {
			option, dashed := strings.CutPrefix(words[i].text, "--")
			name, value, joined := strings.Cut(option, "=")
			if !dashed || name == "" {
				return nil, faultAt(l.number, "%.40q is not a #REPRISE option: write --name=value, and quote a value with spaces", words[i].text)
			}
			if !joined && i+1 < len(words) && !strings.HasPrefix(words[i+1].text, "--") {
				i++
				value = words[i].text
			}
			directives = append(directives, Directive{l.number, name, value})
		}
	}
	return directives, nil
}

// cutReprise forgives indentation and letter case, but leaves "#reprise run",
// a command that was commented out, as a comment.
func cutReprise(text string) (rest string, ok bool) {
	const mark = "#REPRISE"
	text = strings.TrimLeft(text, spaces)
	if len(text) < len(mark) || !strings.EqualFold(text[:len(mark)], mark) {
		return "", false
	}
	rest = text[len(mark):]
	if strings.HasPrefix(strings.TrimSpace(rest), "--") {
		return rest, true
	}
	return rest, strings.HasPrefix(text, mark) && !strings.HasPrefix(rest, "_") // #REPRISE_DATA=... is a comment too
}
