package notify

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/reprise/reprise/catalog"
)

// Route is one way for a notice to go: to a user by mail, or to a webhook by its name.
// It holds no address, so a stored one always follows the site's present settings.
type Route struct {
	User    string `json:"user,omitempty"`
	Webhook string `json:"webhook,omitempty"`
}

// Patience bounds one delivery.
const Patience = 10 * time.Second

// ErrRejected marks a failure that is down to the message or its recipient, and not to the channel.
var ErrRejected = errors.New("the message was not accepted")

// Routes lists the ways by which the site wants a notice sent.
func Routes(settings catalog.Notifications, n Notice) (routes []Route) {
	if m := settings.Mail; m != nil && slices.Contains(m.Topics, n.Topic) {
		for _, user := range n.Users {
			if addressOf(m, user) != "" {
				routes = append(routes, Route{User: user})
			}
		}
	}
	for _, hook := range settings.Webhooks {
		ours := len(hook.Projects) == 0 || slices.ContainsFunc(hook.Projects, func(name string) bool { return strings.EqualFold(name, n.Project) })
		if ours && slices.Contains(hook.Topics, n.Topic) {
			routes = append(routes, Route{Webhook: hook.Name})
		}
	}
	return routes
}

// Key names the notice's journey by this route.
func (r Route) Key(n Notice) string { return identify(n.ID, r.User, "/", r.Webhook) }

// Send delivers a notice, unless the site no longer wants it sent that way.
func (r Route) Send(ctx context.Context, settings catalog.Notifications, n Notice) error {
	if !slices.Contains(Routes(settings, n), r) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	if r.User != "" {
		return sendMail(ctx, settings.Mail, r, n)
	}
	return post(ctx, settings.Webhooks[slices.IndexFunc(settings.Webhooks, func(h catalog.Webhook) bool { return h.Name == r.Webhook })], n)
}
