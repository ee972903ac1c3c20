package records

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprise/reprise/requeue"
)

// Placed says which node a VM is. Its key is the VM's resource id, all that resource health knows of it.
type Placed struct {
	Node     string           `json:"node"`
	Identity requeue.Identity `json:"identity"`
}

// openVMs makes a bucket that forgets, since a busy site gets through thousands of VMs a day.
func openVMs(ctx context.Context, js jetstream.JetStream) (Bucket[Placed], error) {
	const name, memory = "reprise_vms", 90 * 24 * time.Hour
	_, err := js.KeyValue(ctx, name)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		_, err = js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name, TTL: memory})
	}
	vms := Bucket[Placed]{new(bucket)}
	if err == nil {
		err = vms.open(ctx, js, name)
	}
	return vms, err
}
