package health

import (
	"regexp"
	"strings"
)

// WrongAnswer is the reason for a failed residual check.
const WrongAnswer = "the node computed a wrong answer"

var (
	// A residual that is not a number has been known to pass.
	hplWrong    = regexp.MustCompile(`(?i)\|\|Ax-b\|\|[^\n]*(?:FAILED|\bnan\b)|\b[1-9]\d* tests completed and failed`)
	hplPassed   = regexp.MustCompile(`\|\|Ax-b\|\|[^\n]*PASSED`)
	hplResidual = regexp.MustCompile(`\|\|Ax-b\|\|[^\n=]*=\s*(\S+) \.\.`)
	hplSkipped  = regexp.MustCompile(`(\d+) tests skipped`)
)

// fastest keeps, of the runs of the largest problem, the fastest.
func fastest(r Result, n, gflops float64) Result {
	if r.Value != nil && (n < r.Details["n"] || n == r.Details["n"] && gflops <= *r.Value) {
		return r
	}
	r = Measured(HPL, gflops, "GFLOPS")
	r.Details = map[string]float64{"n": n}
	return r
}

func readHPL(output string, _ Standard) []Result {
	r := Result{Metric: HPL}
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		if len(fields) < 7 || !strings.HasPrefix(fields[0], "WR") && !strings.HasPrefix(fields[0], "WC") {
			continue
		}
		// Some builds add a column, but time and speed are always the last two.
		if row := numbers([]string{fields[1], fields[len(fields)-2], fields[len(fields)-1]}); row != nil {
			if best := fastest(r, row[0], row[2]); best.Value != r.Value {
				r, best.Details["seconds"] = best, row[1]
			}
		}
	}
	if residual, ok := figure(output, hplResidual); ok && r.Value != nil {
		r.Details["residual"] = residual
	}
	switch skipped, ended := figure(output, hplSkipped); {
	case hplWrong.MatchString(output):
		r = r.Mark(Fail, WrongAnswer)
	case skipped > 0:
		r = r.Mark(Unknown, "HPL skipped tests with illegal input: mend HPL.dat")
	case !ended || r.Value == nil:
		r = r.Mark(Unknown, cutOff)
	case !hplPassed.MatchString(output):
		r = r.Mark(Unknown, "the answer was not checked: set a threshold above zero in HPL.dat")
	}
	return []Result{r}
}

var linpackWrong = regexp.MustCompile(`(?mi)Residual checks FAILED|^\s*\d[^\n]*\sfail(?:ed)?\s*$`)

func readLinpack(output string, _ Standard) []Result {
	r := Result{Metric: HPL}
	_, summary, _ := strings.Cut(output, "Performance Summary")
	for line := range strings.Lines(summary) {
		if row := numbers(strings.Fields(line)); len(row) == 5 {
			r = fastest(r, row[0], row[3])
		}
	}
	if linpackWrong.MatchString(output) {
		r = r.Mark(Fail, WrongAnswer)
	} else if r.Value == nil || !strings.Contains(summary, "Residual checks PASSED") {
		r = r.Mark(Unknown, cutOff)
	}
	return []Result{r}
}

func readHPCC(output string, _ Standard) []Result {
	// hpcc appends to its file, so only the last run is this one.
	output = output[max(0, strings.LastIndex(output, "This is the DARPA")):]
	summary := map[string]float64{}
	for line := range strings.Lines(output) {
		key, text, _ := strings.Cut(strings.TrimSpace(line), "=")
		if value, ok := number(text); ok {
			summary[key] = value
		}
	}
	r := Result{Metric: HPL}
	if tflops, ok := summary["HPL_Tflops"]; ok {
		r = fastest(r, summary["HPL_N"], tflops*1000)
	}
	success, told := summary["Success"]
	if told && success == 0 || hplWrong.MatchString(output) {
		r = r.Mark(Fail, WrongAnswer)
	} else if !told || r.Value == nil || !strings.Contains(output, "End of Summary") {
		r = r.Mark(Unknown, cutOff)
	}
	if triad, ok := summary["StarSTREAM_Triad"]; ok { // in GB/s for each process
		return []Result{r, Measured(HPCCStream, triad*1000*max(1, summary["CommWorldProcs"]), "MB/s")}
	}
	return []Result{r}
}

var streamRow = regexp.MustCompile(`(?m)^\s*(Copy|Scale|Add|Triad):\s+(\S+)\s`)

func readStream(output string, _ Standard) []Result {
	kernels := map[string]float64{}
	for _, row := range streamRow.FindAllStringSubmatch(output, -1) {
		if value, ok := number(row[2]); ok {
			kernels[strings.ToLower(row[1])] = value
		}
	}
	r := Result{Metric: Stream}
	if triad, ok := kernels["triad"]; ok {
		r = Measured(Stream, triad, "MB/s")
		r.Details = kernels
	}
	if strings.Contains(output, "Failed Validation") {
		r = r.Mark(Fail, WrongAnswer)
	} else if r.Value == nil || !strings.Contains(output[strings.LastIndex(output, "Triad:"):], "Solution Validates") {
		r = r.Mark(Unknown, cutOff)
	}
	return []Result{r}
}
