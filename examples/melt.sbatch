#!/bin/bash
#SBATCH --job-name=melt --partition=spot-hbv3-120 --time=00:30:00
#REPRISE --fallback=hbv2 --paygo=auto --max-cost=5

# Submit this from the folder that holds melt.lmp. Arguments go to LAMMPS.
cd "$(mktemp -d)"
reprise run --checkpoint 'melt.*.restart' --every 1s -- lmp -log none -in "$SLURM_SUBMIT_DIR/melt.lmp" "$@"
