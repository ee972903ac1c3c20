package script

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reprise/reprise/catalog"
)

const example = `#!/bin/bash
#SBATCH --partition=spot-hbv3-120 -A chem-01 --time 12:00:00 # half a day

  # a comment
#SBATCH -J first --job "big run" -o out-%j.txt -eerr.txt --chdir=/work
#SBATCH --open-mode=append --no-req --array=3-9%2 -N2 --ntasks-per-node=4 -c 2
 #SBATCH --partition=indented
##SBATCH --partition=off
#REPRISE --paygo=auto --max-cost 400 --restartable
cd "$TMPDIR"
#SBATCH --partition=late
`

func parse(t *testing.T, text string) Script {
	t.Helper()
	s, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestParse(t *testing.T) {
	want := Script{
		Name: "big run", Partition: "spot-hbv3-120", Account: "chem-01",
		Output: "out-%j.txt", Error: "err.txt", Chdir: "/work", Append: true,
		Tasks: 8, TasksPerNode: 4, CPUsPerTask: 2, Array: "3-9%2", FirstTask: 3, ArrayTasks: 7, ArrayLimit: 2,
		Needs:   catalog.Needs{Nodes: 2, CPUs: 16, CPUsPerNode: 8, TimeLimit: 12 * time.Hour},
		Reprise: []Directive{{9, "paygo", "auto"}, {9, "max-cost", "400"}, {9, "restartable", ""}},
		Text:    []byte(example),
	}
	for _, text := range []string{example, "\ufeff" + strings.ReplaceAll(example, "\n", "\r\n"), strings.ReplaceAll(example, "\n", "\r")} {
		got := parse(t, text)
		if o := got.Options[4]; o != (Directive{5, "job-name", "big run"}) {
			t.Errorf("fifth option: %+v", o)
		}
		got.Options = nil
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
	}
}

func TestNeeds(t *testing.T) {
	type needs = catalog.Needs
	for options, want := range map[string]needs{
		"":                             {Nodes: 1, CPUs: 1, CPUsPerNode: 1},
		"-n 80":                        {Nodes: 1, CPUs: 80, CPUsPerNode: 1},
		"-n 80 -N 1":                   {Nodes: 1, CPUs: 80, CPUsPerNode: 80},
		"-n 9 --tasks-per-node=4":      {Nodes: 3, CPUs: 9, CPUsPerNode: 4},
		"-n 2 -N 4":                    {Nodes: 2, CPUs: 2, CPUsPerNode: 1},
		"-N 2-4 --exclusive":           {Nodes: 2, MaxNodes: 4, CPUs: 2, CPUsPerNode: 1, Exclusive: true},
		"--exclusive=user --mincpus=4": {Nodes: 1, CPUs: 4, CPUsPerNode: 4},
		"--mem=4gb":                    {Nodes: 1, CPUs: 1, CPUsPerNode: 1, MemoryMiB: 4096},
		"--mem=1500K":                  {Nodes: 1, CPUs: 1, CPUsPerNode: 1, MemoryMiB: 2},
		"-c4 --mem-per-cpu=500":        {Nodes: 1, CPUs: 4, CPUsPerNode: 4, MemoryMiB: 2000},
		"--gres=tmp:9G,gpu:a100:2":     {Nodes: 1, CPUs: 1, CPUsPerNode: 1, GPUsPerNode: 2},
		"--gres=gpu --mem-per-gpu=1G":  {Nodes: 1, CPUs: 1, CPUsPerNode: 1, GPUsPerNode: 1, MemoryMiB: 1024},
		"-N2 -G 3":                     {Nodes: 2, CPUs: 2, CPUsPerNode: 1, GPUsPerNode: 2},
		"-t 0:61":                      {Nodes: 1, CPUs: 1, CPUsPerNode: 1, TimeLimit: 2 * time.Minute},
		"-t 1-2":                       {Nodes: 1, CPUs: 1, CPUsPerNode: 1, TimeLimit: 26 * time.Hour},
		"-t 5 -t UNLIMITED":            {Nodes: 1, CPUs: 1, CPUsPerNode: 1},
	} {
		if got := parse(t, "#!/bin/sh\n#SBATCH "+options).Needs; got != want {
			t.Errorf("%s: got %+v, want %+v", options, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const head = "#!/bin/sh\n"
	for text, want := range map[string]string{
		"":                                  "line 1: a job script must name its interpreter",
		head + "\x00":                       "NUL",
		head + strings.Repeat("#", MaxSize): "larger than 4 MiB",
		head + "#SBATCH --walltime=1":       `line 2: sbatch has no option "--walltime"`,
		head + "#SBATCH -Z":                 `no option "-Z"`,
		head + "#SBATCH --par=x":            "could be --parsable or --partition",
		head + "#SBATCH --time":             "--time has no value",
		head + "#SBATCH --time=90m":         `--time cannot be "90m": give minutes`,
		head + "#SBATCH --hold=1":           "takes no value",
		head + "#SBATCH -J a b":             `"b" is not an #SBATCH option`,
		head + "#SBATCH -J 'a":              "never closed",
		head + "#SBATCH -n 0":               "whole number",
		head + "#SBATCH -N 4-2":             "a count or a range",
		head + "#SBATCH --mem=1.5G":         "like 500M",
		head + "#SBATCH --gres=gpu:-1":      "count of GPUs",
		head + "#SBATCH --array=a":          "give indices",
		head + "#SBATCH --open-mode=":       "append or truncate",
		head + "#SBATCH hetjob":             "heterogeneous",
		head + "#REPRISE paygo=never":       "line 2: \"paygo=never\" is not a #REPRISE option",
		head + "ls\n#REPRISE --paygo=never": "line 3: #REPRISE comes after the first command",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestDirectives(t *testing.T) {
	got, err := Directives([]byte(`#!/bin/sh
#SBATCH --from-a-plugin 'unclosed
#REPRISE --finish-by "2027-03-01 09:00" # why
  #reprise --paygo=never
##REPRISE --paygo=auto
# REPRISE --paygo=auto
ls
#reprise run -- ls
#REPRISE_DATA=/data
`))
	want := []Directive{{3, "finish-by", "2027-03-01 09:00"}, {4, "paygo", "never"}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(example))
	f.Add([]byte("#!\n#SBATCH -N1000 -n1048576 -c9 --mem-per-cpu=9T --gres=gpu:2 -G a:1 -t9999-1 -HJ'a\\''"))
	f.Fuzz(func(t *testing.T, text []byte) {
		s, err := Parse(text)
		if err != nil {
			if strings.Contains(err.Error(), "\n") {
				t.Fatalf("more than one line: %q", err)
			}
			return
		}
		if n := s.Needs; n.Nodes < 1 || n.CPUs < max(n.Nodes, n.CPUsPerNode) || n.MemoryMiB < 0 || n.GPUsPerNode < 0 || n.TimeLimit < 0 {
			t.Fatalf("impossible needs: %+v", n)
		}
		if alone, err := Directives(text); err != nil || !slices.Equal(alone, s.Reprise) {
			t.Fatalf("Directives gives %v, %v; Parse gives %v", alone, err, s.Reprise)
		}
		if !bytes.Contains(text, []byte("\r")) {
			windows := append([]byte("\ufeff"), bytes.ReplaceAll(s.Text, []byte("\n"), []byte("\r\n"))...)
			if again, err := Parse(windows); err != nil || !reflect.DeepEqual(again, s) {
				t.Fatalf("saved on Windows it gives %+v, %v", again, err)
			}
		}
	})
}
