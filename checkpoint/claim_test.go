package checkpoint

import (
	"testing"
	"time"
)

func TestAnOlderAttemptCannotReplaceOrPruneANewerOne(t *testing.T) {
	old, next, s := t.TempDir(), t.TempDir(), newSeries(t)
	write(t, old, "state", "old")
	write(t, next, "state", "new")
	first := Owner{Job: "7", Attempt: 1, Began: time.Now()}
	// The newer attempt starts at the worst moment: after the older one's last look at the fence.
	zombie := claim(t, interrupted(s, "create", kindManifest, func() {
		save(t, claim(t, s, Owner{Job: "7", Attempt: 2, Began: time.Now()}), Source{Dir: next})
	}), first)
	_, err := zombie.Save(t.Context(), Source{Dir: old})
	check(t, err)
	_, err = zombie.Tidy(t.Context())
	expect(t, err, ErrFenced)
	_, err = zombie.Save(t.Context(), Source{Dir: old})
	expect(t, err, ErrFenced)
	_, err = s.Claim(t.Context(), first)
	expect(t, err, ErrFenced)
	got, _ := restored(t, s)
	got.mustEqual(t, treeOf(t, next))
}

func TestWhoResumesWhom(t *testing.T) {
	for name, c := range map[string]struct {
		saver, next Owner
		want        error
	}{
		"next attempt":              {Owner{Submission: "a", Attempt: 1}, Owner{Submission: "a", Attempt: 2, Private: true}, nil},
		"the service goes":          {Owner{Submission: "a", Attempt: 1}, Owner{Attempt: 3, Private: true}, nil},
		"the service comes":         {Owner{Attempt: 1}, Owner{Submission: "a", Attempt: 2, Private: true}, nil},
		"a second srun":             {Owner{Attempt: 2, Step: 1}, Owner{Attempt: 2, Step: 2, Private: true}, nil},
		"reissued id":               {Owner{Submission: "a", Attempt: 1}, Owner{Submission: "b", Attempt: 2, Private: true}, ErrNone},
		"reissued id, no service":   {Owner{Attempt: 1}, Owner{Attempt: 1, Private: true}, ErrNone},
		"reissued id, lower number": {Owner{Attempt: 4}, Owner{Attempt: 2, Private: true}, ErrNone},
		"asked for by name":         {Owner{Submission: "a", Attempt: 4}, Owner{Submission: "b", Attempt: 1}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			dir, s := t.TempDir(), newSeries(t)
			write(t, dir, "state", "saved")
			c.saver.Job, c.next.Job = "7", "7"
			save(t, claim(t, s, c.saver), Source{Dir: dir})
			for range 2 { // and its own next attempt sees the same
				c.next.Began = time.Now()
				_, err := claim(t, s, c.next).Restore(t.Context(), t.TempDir())
				expect(t, err, c.want)
				c.next.Attempt++
			}
		})
	}
}
