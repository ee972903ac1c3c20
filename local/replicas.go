package local

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reprise/reprise/doctor"
)

// clusterReplicas is the fewest that outlast the loss of a server.
const clusterReplicas = 3

// replicated gives whatever is created through it so many replicas.
type replicated struct {
	jetstream.JetStream
	replicas int
}

func (r replicated) CreateStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	config.Replicas = r.replicas
	return r.JetStream.CreateStream(ctx, config)
}

func (r replicated) CreateObjectStore(ctx context.Context, config jetstream.ObjectStoreConfig) (jetstream.ObjectStore, error) {
	config.Replicas = r.replicas
	return r.JetStream.CreateObjectStore(ctx, config)
}

func (r replicated) CreateKeyValue(ctx context.Context, config jetstream.KeyValueConfig) (jetstream.KeyValue, error) {
	config.Replicas = r.replicas
	if _, err := r.JetStream.CreateKeyValue(ctx, config); err != nil {
		return nil, err
	}
	return r.KeyValue(ctx, config.Bucket)
}

// KeyValue has a bucket read from its leader. By default any replica answers, even one that
// is cut off, and a change that looks needless against an old record would be dropped.
func (r replicated) KeyValue(ctx context.Context, bucket string) (jetstream.KeyValue, error) {
	if stream, err := r.Stream(ctx, "KV_"+bucket); err == nil && stream.CachedInfo().Config.AllowDirect {
		config := stream.CachedInfo().Config
		config.AllowDirect = false
		if _, err := r.UpdateStream(ctx, config); err != nil {
			return nil, err
		}
	}
	return r.JetStream.KeyValue(ctx, bucket)
}

// check names the streams that the loss of one more server could stop.
func (r replicated) check(ctx context.Context) doctor.Finding {
	const name = "NATS replicas"
	var few, behind []string
	streams := r.ListStreams(ctx)
	for stream := range streams.Info() {
		if stream.Config.Replicas < r.replicas {
			few = append(few, stream.Config.Name)
		} else if stream.Cluster != nil {
			for _, peer := range stream.Cluster.Replicas {
				if peer.Offline || !peer.Current {
					behind = append(behind, peer.Name)
				}
			}
		}
	}
	slices.Sort(behind)
	switch {
	case streams.Err() != nil:
		return doctor.Fault(name, streams.Err().Error(), "start the NATS servers that are down")
	case few != nil:
		return doctor.Warning(name, fmt.Sprintf("%s have fewer than %d", strings.Join(few, ", "), r.replicas),
			"raise them with `nats stream edit --replicas`, or back up and restore into an empty cluster")
	case behind != nil:
		return doctor.Warning(name, strings.Join(slices.Compact(behind), ", ")+" is away or behind", "check that server's process, disk and links")
	}
	return doctor.Fine(name, fmt.Sprint(r.replicas, " of each stream, all current"))
}
