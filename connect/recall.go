package connect

import "github.com/reprise/reprise/requeue"

// standingRecall is the running attempt's recall, while it can still be carried out.
func (t *term) standingRecall(j *tracked) *requeue.Recall {
	a := j.record.Latest()
	if a.Recall == nil || a.Number != j.live.Attempt || a.Exit != "" || !t.Now().Before(a.Recall.Until) ||
		!t.actsOn(j.live) || t.obstacle(a.Recall.Partition) != "" {
		return nil
	}
	return a.Recall
}

// recalled asks a job that is to move to save, as on a notice, and reports whether it has.
func (t *term) recalled(j *tracked) bool {
	recall := t.standingRecall(j)
	if recall == nil {
		return false
	}
	j.warn(requeue.Notice{At: recall.At, Act: recall.At, Deadline: recall.Until})
	return j.record.Latest().ReadyToMove()
}
