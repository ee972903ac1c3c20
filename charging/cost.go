package charging

import (
	"math/big"
	"time"

	"github.com/reprise/reprise/catalog"
)

// MaxCost is the most that Cost returns. A cost that reaches it is no real figure.
const MaxCost = 1_000_000_000_000 * catalog.Unit

const secondsPerHour = 3600

// Cost prices the rates for a time. Each second begun counts, and the exact
// sum is rounded once, half up, to a millionth. Malformed rates add nothing.
func Cost(rates []Rate, d time.Duration) catalog.Money {
	total := new(big.Rat)
	for _, r := range rates {
		if !r.wellFormed() {
			continue
		}
		hourly := big.NewRat(int64(r.Hourly), 1)
		hourly.Mul(hourly, big.NewRat(int64(r.Nodes), 1))
		// A job pays for no more than its nodes, however their CPUs were counted.
		if r.CPUs < r.OfCPUs {
			hourly.Mul(hourly, big.NewRat(int64(r.CPUs), int64(r.OfCPUs)))
		}
		total.Add(total, hourly)
	}
	total.Mul(total, big.NewRat(secondsBegun(d), secondsPerHour))
	total.Add(total, big.NewRat(1, 2))
	rounded := new(big.Int).Quo(total.Num(), total.Denom())
	if !rounded.IsInt64() {
		return MaxCost
	}
	return min(catalog.Money(rounded.Int64()), MaxCost)
}

func (r Rate) wellFormed() bool {
	return r.Hourly >= 0 && r.Nodes > 0 && (r.OfCPUs == 0 && r.CPUs >= 0 || r.OfCPUs > 0 && r.CPUs > 0)
}

func secondsBegun(d time.Duration) int64 {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/time.Second) + 1
}
