package local

import (
	"context"
	"io"

	"github.com/reprise/reprise/functions"
	"github.com/reprise/reprise/records"
)

// Restore fills the NATS that the stack would use from a backup. Nothing else may be using it.
func Restore(ctx context.Context, config Config, backup io.ReadSeeker) (records.Backup, error) {
	s := new(Stack)
	defer s.cleanUp()
	data, err := s.lock(config.Data)
	if err != nil {
		return records.Backup{}, err
	}
	link, err := config.NATS.open(data, nil)
	if err != nil {
		return records.Backup{}, err
	}
	defer link.close()
	env, err := functions.Open(ctx, link.js, config.Site)
	if err != nil {
		return records.Backup{}, err
	}
	return env.Records.Restore(ctx, link.js, backup)
}
