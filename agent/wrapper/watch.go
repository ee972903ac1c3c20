package wrapper

import "context"

// watch adds the notices that the job finds for itself to those from the service, until it is stopped.
func (r *run) watch(ctx context.Context) (stop func()) {
	ctx, stop = context.WithCancel(context.WithoutCancel(ctx))
	if r.Watch != nil {
		go r.Watch(ctx, r.service.notices)
	}
	return stop
}
