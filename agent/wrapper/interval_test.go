package wrapper

import (
	"testing"
	"time"
)

func TestYoungDaly(t *testing.T) {
	for _, c := range []struct{ cost, life, want time.Duration }{
		{8 * time.Second, time.Hour, 4 * time.Minute},
		{2 * time.Second, 0, 4 * time.Minute},
		{0, time.Second, time.Second},
		{time.Hour, 1000 * time.Hour, time.Hour},
	} {
		if got := youngDaly(c.cost, c.life); got != c.want {
			t.Errorf("a save of %s and a life of %s give %s, want %s", c.cost, c.life, got, c.want)
		}
	}
}
