package health

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// GPUQuery holds the fields that every driver knows. Rows with no header are read in this order.
const GPUQuery = "index,name,driver_version,memory.total,temperature.gpu,ecc.mode.current," +
	"ecc.errors.corrected.volatile.total,ecc.errors.uncorrected.volatile.total,retired_pages.pending"

var gpuErrors = []message{
	{"Unable to determine the device handle", Fail, "a GPU is lost"},
	{"GPU is lost", Fail, "a GPU is lost"},
	{"GPU requires reset", Fail, "a GPU needs a reset"},
	{"No devices were found", Fail, "nvidia-smi finds no GPU"},
	{"couldn't communicate with the NVIDIA driver", Unknown, "the NVIDIA driver is not loaded"},
	{"Failed to initialize NVML", Unknown, "nvidia-smi does not match its driver"},
	{"is not a valid field to query", Unknown, "this driver does not know one of the fields: ask for fewer"},
}

// gpuFaults are the fields that fail a GPU when they are Yes, or above zero.
var gpuFaults = map[string]string{
	"ecc.errors.uncorrected.volatile.total": "uncorrected memory errors",
	"remapped_rows.failure":                 "a memory row that could not be remapped",
	"remapped_rows.pending":                 "a memory row to remap, which takes a reboot",
	"retired_pages.pending":                 "a memory page to retire, which takes a reboot",
}

// slowdowns are the clock reasons for hardware, heat and the power brake. Idleness and the power cap are normal.
const slowdowns = 0x8 | 0x20 | 0x40 | 0x80

var gpuHeader = regexp.MustCompile(`(?i)(?:^|,)\s*(?:index|name|driver_version|remapped_rows\.\w+|clocks_\w+\.active)\s*(?:,|$)`)

// plainCSV undoes what a spreadsheet does to a table.
var plainCSV = strings.NewReplacer(`"`, "", ";", ",", "\t", ",")

// readGPUs reads one or more of nvidia-smi's CSV tables, each with a row for every GPU.
func readGPUs(output string, standard Standard) []Result {
	r := Result{Metric: GPUs, Verdict: OK, Unit: "GPUs", Details: map[string]float64{}}
	if m, ok := said(output, gpuErrors); ok {
		r = r.Mark(m.verdict, "%s", m.meaning)
	}
	header, seen, count, examined := strings.Split(GPUQuery, ","), map[string]bool{}, 0, false
	for line := range strings.Lines(plainCSV.Replace(output)) {
		line = strings.TrimSpace(line)
		switch cells := strings.Split(line, ","); {
		case gpuHeader.MatchString(line):
			header, seen = strings.Split(strings.ToLower(line), ","), map[string]bool{}
		case strings.Trim(line, ",-= ") == "":
		case len(cells) == len(header):
			// A GPU that is sampled twice is still one.
			gpu := strconv.Itoa(len(seen))
			if i := slices.IndexFunc(header, func(field string) bool { return strings.TrimSpace(field) == "index" }); i >= 0 {
				gpu = strings.TrimSpace(cells[i])
			}
			for i, cell := range cells {
				field, _, _ := strings.Cut(strings.TrimSpace(header[i]), " ")
				r, examined = readGPUField(r, gpu, field, strings.TrimSpace(cell)), examined || gpuFaults[field] != ""
			}
			seen[gpu] = true
			count = max(count, len(seen))
		case len(cells) > 1:
			r = r.Mark(Unknown, "a row does not match its header: run nvidia-smi --query-gpu=%s --format=csv", GPUQuery)
		}
	}
	found := float64(count)
	r.Value = &found
	switch {
	case count == 0:
		r = r.Mark(Unknown, "there is no table of GPUs: run nvidia-smi --query-gpu=%s --format=csv", GPUQuery)
	case count < standard.GPUs && r.Verdict != Unknown:
		r = r.Mark(Fail, "%d of %d GPUs are there", count, standard.GPUs)
	case !examined:
		r = r.Mark(Unknown, "the table says nothing of memory errors: run nvidia-smi --query-gpu=%s --format=csv", GPUQuery)
	}
	return []Result{r}
}

func readGPUField(r Result, gpu, field, cell string) Result {
	value, _ := number(cell)
	switch fault, grave := gpuFaults[field]; {
	case grave && (value > 0 || strings.EqualFold(cell, "Yes")):
		return r.Mark(Fail, "GPU %s has %s", gpu, fault)
	case field == "driver_version" && r.Verdict == OK:
		r.Reason = "driver " + cell[:min(len(cell), 40)]
	case field == "temperature.gpu" && value > 0:
		r.Details["temperature"] = max(r.Details["temperature"], value)
	case field == "clocks_event_reasons.active", field == "clocks_throttle_reasons.active":
		if reasons, err := strconv.ParseUint(cell, 0, 64); err == nil && reasons&slowdowns != 0 {
			return r.Mark(Warn, "GPU %s is slowed by heat or its power supply (reasons %#x)", gpu, reasons)
		}
	}
	return r
}
