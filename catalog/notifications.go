package catalog

import (
	"errors"
	"fmt"
	"net/mail"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Topic is what a notification is about.
type Topic string

// The topics.
const (
	MovedToPaygo     Topic = "moved_to_paygo"
	WaitingOnOwner   Topic = "waiting_on_owner"
	DeadlineAtRisk   Topic = "deadline_at_risk"
	NotCheckpointing Topic = "not_checkpointing"
	FundsLow         Topic = "funds_low"
)

var topics = []Topic{MovedToPaygo, WaitingOnOwner, DeadlineAtRisk, NotCheckpointing, FundsLow}

// Notifications says where messages go. No address comes from anywhere else.
// Users can read the site file, so it names the variables that hold secrets, never the secrets.
type Notifications struct {
	// Mail is nil if no mail is sent.
	Mail     *Mail
	Webhooks []Webhook
	// LowFundsPercent is the share of a project's funds below which they are low.
	LowFundsPercent int
}

// Mail is the site's mail server, and how users' names become addresses.
type Mail struct {
	Host string
	Port int
	// Security is starttls, tls or none.
	Security              string
	Username, PasswordEnv string
	From, Domain          string
	// Addresses has the users whose address is not their name at Domain.
	Addresses map[string]string
	Topics    []Topic
}

// Webhook is a channel that hears of every job, or of those of some projects.
type Webhook struct {
	Name string
	// Format is teams, slack or cloudevents.
	Format   string
	URLEnv   string
	Projects []string
	Topics   []Topic
}

func (n *Notifications) read(node *yaml.Node) error {
	n.LowFundsPercent = 10
	return section(fields{
		"low_funds_percent": whole(&n.LowFundsPercent, 0),
		"mail":              func(node *yaml.Node) error { n.Mail = new(Mail); return n.Mail.read(node) },
		"webhooks": entries(func(name, value *yaml.Node) error {
			hook := Webhook{Name: name.Value, Topics: topics}
			err := readValue(name.Value, value, section(fields{
				"format":   oneOf(&hook.Format, "teams", "slack", "cloudevents"),
				"url_env":  variable(&hook.URLEnv),
				"projects": list(&hook.Projects),
				"topics":   topicList(&hook.Topics),
			}))
			if err == nil && (hook.Format == "" || hook.URLEnv == "") {
				return errorAt(name, "webhook %.60q is incomplete: give it a format and a url_env", name.Value)
			}
			n.Webhooks = append(n.Webhooks, hook)
			return err
		}),
	})(node)
}

func (m *Mail) read(node *yaml.Node) error {
	m.Security, m.Topics, m.Addresses = "starttls", topics, map[string]string{}
	err := section(fields{
		"host":         text(&m.Host),
		"port":         whole(&m.Port, 1),
		"security":     oneOf(&m.Security, "starttls", "tls", "none"),
		"username":     text(&m.Username),
		"password_env": variable(&m.PasswordEnv),
		"from":         address(&m.From),
		"domain":       text(&m.Domain),
		"topics":       topicList(&m.Topics),
		"addresses": entries(func(user, value *yaml.Node) error {
			var to string
			err := readValue(user.Value, value, address(&to))
			m.Addresses[user.Value] = to
			return err
		}),
	})(node)
	if m.Port == 0 {
		m.Port = map[string]int{"starttls": 587, "tls": 465, "none": 25}[m.Security]
	}
	switch {
	case err != nil:
		return err
	case m.Host == "" || m.From == "" || m.Domain == "" && len(m.Addresses) == 0:
		return errors.New("it is incomplete: give a host, a from address and the domain of the users' addresses")
	case (m.Username == "") != (m.PasswordEnv == ""):
		return errors.New("signing in takes a username and a password_env: give both or neither")
	case m.Username != "" && m.Security == "none":
		return errors.New("the password would be sent in the clear: set security to starttls or tls")
	}
	return nil
}

func oneOf[T ~string](into *T, known ...T) reader {
	return scalar(into, func(s string) (T, error) { return choose(s, known) })
}

func choose[T ~string](s string, known []T) (T, error) {
	if value := T(strings.ReplaceAll(strings.ToLower(s), "-", "_")); slices.Contains(known, value) {
		return value, nil
	}
	return "", fmt.Errorf("%.40q is unknown: write one of %v", s, known)
}

func topicList(into *[]Topic) reader {
	return func(n *yaml.Node) error {
		var names []string
		err := list(&names)(n)
		*into = make([]Topic, len(names))
		for i := 0; err == nil && i < len(names); i++ {
			(*into)[i], err = choose(names[i], topics)
		}
		return err
	}
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// variable never repeats a wrong value, which is likely to be the secret itself.
func variable(into *string) reader {
	return scalar(into, func(s string) (string, error) {
		if !variableName.MatchString(s) {
			return "", errors.New("write the name of an environment variable here, and put the secret in that")
		}
		return s, nil
	})
}

func address(into *string) reader {
	return scalar(into, func(s string) (string, error) {
		if _, err := mail.ParseAddress(s); err != nil {
			return "", fmt.Errorf("%.60q is not an address: write it like hpc@example.org", s)
		}
		return s, nil
	})
}
