package wrapper

import (
	"math"
	"time"
)

// interval is the time to the next save.
func (s *saver) interval() time.Duration {
	every := s.Every
	if every == 0 {
		briefing, _ := s.service.briefing()
		if every = youngDaly(s.cost, briefing.MeanLife); s.Part.Count > 0 {
			every = youngDaly(partCost, briefing.MeanLife).Round(time.Minute) + time.Minute
		}
	}
	if s.failures > 0 {
		every = min(every, retryAfter)
	}
	if s.Part.Count > 0 { // parts save at the same moments, to catch the same step
		return time.Until(time.Now().Truncate(every).Add(every))
	}
	return every
}

// youngDaly is the interval that loses least time to saving and to redoing lost work together.
func youngDaly(cost, life time.Duration) time.Duration {
	if life <= 0 {
		life = assumedLife
	}
	best := math.Sqrt(2 * max(cost, doubt).Seconds() * life.Seconds())
	return time.Duration(min(max(best, 1), time.Hour.Seconds()) * float64(time.Second))
}

// nearLimit returns the time limit, and a channel that fires while there is still time to save.
func (s *saver) nearLimit(started, handled time.Time) (time.Time, <-chan time.Time) {
	limit := s.Job.Limit
	if briefing, _ := s.service.briefing(); !briefing.Limit.IsZero() {
		limit = briefing.Limit
	}
	if limit.IsZero() || limit.Equal(handled) {
		return limit, nil
	}
	margin := min(time.Minute+3*s.cost, limit.Sub(started)/3)
	return limit, time.After(time.Until(limit) - margin)
}
