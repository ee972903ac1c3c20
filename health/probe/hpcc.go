package probe

import (
	"context"
	"fmt"
	"math"
	"os/exec"
	"runtime"
	"strconv"

	"github.com/reprise/reprise/health"
)

// hpccInput has one value a line, in the order of HPL.dat, for a problem size and a grid of processes.
const hpccInput = "HPL input\nfor one node\nHPL.out\n8\n1\n%d\n1\n80\n0\n1\n%d\n%d\n16.0\n" +
	"1\n2\n1\n4\n1\n2\n1\n1\n1\n1\n1\n1\n2\n64\n0\n0\n1\n8\n#\n0\n1\n0\n1\n"

// oneHost lets Open MPI run as root, on every hardware thread, without the network.
var oneHost = []string{
	"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "OMPI_MCA_rmaps_base_oversubscribe=1",
	"OMPI_MCA_hwloc_base_binding_policy=none", "OMPI_MCA_plm=isolated", "OMPI_MCA_oob_tcp_if_include=lo",
	"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1",
}

// hpcc stands in where the site has configured no tuned LINPACK. It gives HPL and STREAM on all CPUs.
func (n Node) hpcc(ctx context.Context) []health.Result {
	if _, err := exec.LookPath("hpcc"); err != nil {
		return []health.Result{health.Undecided(health.HPCC, "hpcc is not installed: install it, or configure hpl under health.checks")}
	}
	cpus := runtime.NumCPU()
	rows := int(math.Sqrt(float64(cpus)))
	order := 2 * n.Settings.SolveOrder * rows
	for cpus%rows != 0 {
		rows--
	}
	input := map[string][]byte{"hpccinf.txt": fmt.Appendf(nil, hpccInput, order, rows, cpus/rows)}
	output, status, err := n.inFreshFolder(ctx, input, oneHost, "mpirun", "-np", strconv.Itoa(cpus), "hpcc")
	results := judged(health.HPCC, health.Standard{}, output, status, err)
	results[0].Metric = health.HPCC
	for i, r := range results {
		results[i] = n.Standard.Grade(r)
	}
	return results
}
