#!/bin/bash
#SBATCH --job-name=primes --partition=spot-hbv3-120 --account=maths-01 --time=00:10:00
#REPRISE --paygo=auto

# Counts the primes below 30,000 (there are 3,245), slowly enough to be evicted.
# It knows nothing of Reprise: it only keeps its place in a file, as real codes do.
count_primes() {
	local next=2 count=0 d
	if [[ -f primes.state ]]; then
		read -r next count <primes.state
		echo "resuming at $next with $count primes"
	fi
	for (( ; next < 30000; next++)); do
		if ((next % 500 == 0)); then
			echo "$next $count" >primes.new && mv primes.new primes.state
			sleep 0.1
		fi
		for ((d = 2; d * d <= next && next % d; d++)); do :; done
		if ((d * d > next)); then count=$((count + 1)); fi
	done
	echo "there are $count primes below 30000"
}
export -f count_primes

# The node's own disk, which an eviction takes with it.
cd "$(mktemp -d)"
reprise run --checkpoint primes.state --every 1s -- bash -c count_primes
