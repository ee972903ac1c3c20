package checkpoint

import (
	"context"
	"errors"
	"slices"
)

// FallBack restores the checkpoint before the one last restored, for a program that dies of that one.
// Nothing in the store changes until the next save, which marks those passed over as rejected.
// With none older it fails with ErrNone; Restore then brings back the newest.
func (w *Writer) FallBack(ctx context.Context, dir string) (Restored, error) {
	l, older, err := w.older(ctx)
	if err != nil {
		return Restored{}, err
	}
	doubted := append(slices.Clip(w.doubted), w.parent.ID)
	restored, err := w.restoreOneOf(ctx, l, older, dir)
	if errors.Is(err, ErrDamaged) {
		return restored, w.none()
	} else if err == nil {
		w.doubted = doubted
	}
	return restored, err
}

// CanFallBack says whether there is a checkpoint before the one last restored.
func (w *Writer) CanFallBack(ctx context.Context) bool {
	_, older, err := w.older(ctx)
	return err == nil && len(older) > 0
}

func (w *Writer) older(ctx context.Context) (l, older listing, err error) {
	if w.parent == nil || w.Part != (Part{}) {
		return nil, nil, w.none()
	}
	l, err = w.listUnfenced(ctx)
	return l, w.own(l).where(func(o object) bool { return o.id.compare(w.parent.ID) < 0 && l.problem(o.id) == "" }), err
}

// rejectDoubted runs once the program has got further from an older checkpoint.
func (w *Writer) rejectDoubted(ctx context.Context) {
	for _, id := range w.doubted {
		_ = w.mark(ctx, leaf(id, kindRejected)) // the new checkpoint comes before it anyway
	}
	w.doubted = nil
}
