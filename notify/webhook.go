package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/catalog"
)

// A redirect would let somebody other than the site choose the host.
var poster = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// post keeps the URL, which is a secret, out of its errors.
func post(ctx context.Context, hook catalog.Webhook, n Notice) error {
	contentType, payload := "application/json", any(nil)
	switch hook.Format {
	case "teams":
		payload = teams(n)
	case "slack":
		payload = slack(n)
	default:
		contentType, payload = event.ApplicationCloudEventsJSON, cloudEvent(n)
	}
	body, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSpace(os.Getenv(hook.URLEnv)), bytes.NewReader(body))
	if err != nil || request.URL.Scheme != "https" && (request.URL.Scheme != "http" || !api.Loopback(request.URL.Hostname())) {
		return fmt.Errorf("webhook %s has no address: set %s to its https:// URL where the functions run", hook.Name, hook.URLEnv)
	}
	request.Header.Set("Content-Type", contentType)
	response, err := poster.Do(request)
	if err != nil {
		return fmt.Errorf("webhook %s: %w", hook.Name, errors.Unwrap(err))
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status/100 == 2:
		return nil
	case status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge:
		return fmt.Errorf("%w: webhook %s answered %d", ErrRejected, hook.Name, status)
	default:
		return fmt.Errorf("webhook %s answered %d", hook.Name, status)
	}
}

type object = map[string]any

// lines adds whose job it is, which the readers of a channel cannot know.
func lines(n Notice) []string {
	if n.Job == "" {
		return n.Text
	}
	whose := "Owner: " + strings.Join(n.Users, ", ")
	if n.Project != "" {
		whose += ". Project: " + n.Project
	}
	return append([]string{line(whose, 200)}, n.Text...)
}

// teams uses text runs, the one element of an Adaptive Card in which Markdown is not read.
func teams(n Notice) object {
	run := func(text, weight string) object {
		return object{"type": "RichTextBlock", "inlines": []object{{"type": "TextRun", "text": strings.ReplaceAll(text, "{{", "{ {"), "weight": weight}}}
	}
	body := []object{run(n.Title, "Bolder")}
	for _, text := range lines(n) {
		body = append(body, run(text, "Default"))
	}
	return object{"type": "message", "attachments": []object{{
		"contentType": "application/vnd.microsoft.card.adaptive",
		"content":     object{"type": "AdaptiveCard", "version": "1.4", "body": body},
	}}}
}

// slackText escapes the marks with which Slack writes mentions and links.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func slack(n Notice) object {
	var blocks []object
	for _, text := range append([]string{n.Title}, lines(n)...) {
		blocks = append(blocks, object{"type": "section", "text": object{"type": "plain_text", "text": fmt.Sprintf("%.3000s", slackText.Replace(text)), "emoji": false}})
	}
	return object{"text": slackText.Replace(n.Title), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false, "blocks": blocks}
}

func cloudEvent(n Notice) event.Event {
	e := event.New()
	e.SetID(n.ID)
	e.SetSource("/reprise/notify")
	e.SetType("reprise.notice." + string(n.Topic))
	e.SetTime(n.Time)
	if e.SetSubject(n.Project); n.Job != "" {
		e.SetSubject(n.Job)
	}
	_ = e.SetData(event.ApplicationJSON, n) // a notice always has a JSON form
	return e
}
