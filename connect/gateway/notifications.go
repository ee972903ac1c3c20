package gateway

import (
	"context"
	"fmt"
	"slices"

	"github.com/reprise/reprise/doctor"
	"github.com/reprise/reprise/records"
)

func (g *Gateway) checkNotifications(ctx context.Context) []doctor.Finding {
	const name = "notifications"
	if settings := g.Site.Notifications; settings.Mail == nil && len(settings.Webhooks) == 0 {
		return nil
	}
	letters, err := g.Records.Outbox.Due(ctx)
	if err != nil {
		return []doctor.Finding{doctor.Warning(name, err.Error(), "check NATS")}
	}
	if i := slices.IndexFunc(letters, func(l records.Letter) bool { return l.Failure != "" }); i >= 0 {
		return []doctor.Finding{doctor.Warning(name, fmt.Sprintf("%d wait to be sent: %s", len(letters), letters[i].Failure),
			"correct `notifications` in the site file, or the server that it names; they are tried again for a day")}
	}
	return []doctor.Finding{doctor.Fine(name, "none has failed to be sent")}
}
