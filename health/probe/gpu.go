package probe

import (
	"context"
	"os/exec"

	"github.com/reprise/reprise/health"
)

func (n Node) withoutGPUs() string {
	if n.Standard.Name != "" && n.Standard.GPUs == 0 {
		return n.Standard.Name + " has no GPU"
	}
	if _, err := exec.LookPath("nvidia-smi"); err != nil && n.Standard.Name == "" {
		return "nvidia-smi is not installed"
	}
	return ""
}

// newerQueries are asked apart, since one field that a driver does not know fails the whole call.
// Each lists its spellings, the newest first.
var newerQueries = [][]string{
	{"--query-gpu=index,clocks_event_reasons.active", "--query-gpu=index,clocks_throttle_reasons.active"},
	{"--query-remapped-rows=remapped_rows.pending,remapped_rows.failure"},
}

func (n Node) gpus(ctx context.Context) []health.Result {
	ask := func(query string) (string, int, error) {
		return execute(ctx, "", nil, "nvidia-smi", query, "--format=csv,nounits")
	}
	output, status, err := ask("--query-gpu=" + health.GPUQuery)
	for _, spellings := range newerQueries {
		for i := 0; i < len(spellings) && err == nil && status == 0; i++ {
			more, refused, failed := ask(spellings[i])
			if err = failed; refused == 0 {
				output += more
				break
			}
		}
	}
	return judged(health.GPUs, n.Standard, output, status, err)
}
