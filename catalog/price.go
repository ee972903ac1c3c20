package catalog

import "time"

// Price is what one node costs for an hour.
type Price struct {
	Hourly Money `json:"hourly"`
	// Indicative marks a figure that only shows the order of the real price.
	Indicative bool `json:"indicative"`
	// BuiltIn marks a price that the site did not give.
	BuiltIn bool `json:"built_in"`
}

// datedPrice is in force from a moment until the next one's. The zero time is "always".
type datedPrice struct {
	Price
	from time.Time
}

// Price gives the price in force at a moment. Before the first dated price of a
// size with no other, that price stands in, as indicative.
func (s *Site) Price(p Partition, at time.Time) Price {
	history := s.prices[p.offer()]
	for i := len(history) - 1; i >= 0; i-- {
		if !history[i].from.After(at) {
			return history[i].Price
		}
	}
	standIn := Price{Indicative: true}
	if len(history) > 0 {
		standIn.Hourly = history[0].Hourly
	}
	return standIn
}
