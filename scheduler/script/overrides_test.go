package script

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAmendedOptionsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringOfN(rapid.RuneFrom([]rune("a é#\"'\\:$=-\t")), 1, 9, -1).Draw(t, "value")
		text, err := Amend([]byte(example), []Directive{{Name: "job-name", Value: value}, {Name: "requeue"}}, []Directive{{Name: "paygo", Value: "never"}})
		if err != nil {
			t.Fatal(err)
		}
		s, err := Parse(text)
		if err != nil || s.Name != value || !s.Requeue || s.Reprise[len(s.Reprise)-1].Value != "never" {
			t.Fatalf("%v: %q from\n%s", err, s.Name, text)
		}
	})
	if _, err := Amend([]byte(example), []Directive{{Name: "job-name", Value: "a\nrm x"}}, nil); err == nil || !strings.Contains(err.Error(), "spans lines") {
		t.Errorf("a name became a command: %v", err)
	}
}

func TestArraySizes(t *testing.T) {
	for array, want := range map[string]int{"0-15": 16, "1,3,5": 3, "1-100%10": 100, "0-15:4": 4, "[1-3,7]": 4, "7": 1} {
		if got := parse(t, "#!/bin/sh\n#SBATCH -a "+array).ArrayTasks; got != want {
			t.Errorf("%s has %d tasks, want %d", array, got, want)
		}
	}
	tasks := []int{9, 1, 2, 3, 3, 7}
	if got := Indices(tasks); got != "1-3,7,9" || !slices.Equal(tasks, []int{9, 1, 2, 3, 3, 7}) {
		t.Error(got, tasks)
	}
}
