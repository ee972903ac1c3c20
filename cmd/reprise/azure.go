package main

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/spf13/pflag"

	"github.com/reprise/reprise/agent"
	"github.com/reprise/reprise/connect/gateway"
	"github.com/reprise/reprise/functions/handler"
	"github.com/reprise/reprise/local"
)

// azureFlags join a long-running command to Azure's services.
type azureFlags struct {
	functionsURL, functionsKey, webhookKey string
	account, identity                      string
}

func (a *azureFlags) add(flags *pflag.FlagSet, hostsFunctions bool) {
	if hostsFunctions {
		flags.StringVar(&a.webhookKey, "webhook-key", "", "`file` with the key that admits Event Grid to /api/ingest")
	} else {
		flags.StringVar(&a.functionsURL, "functions-url", "", "`address` of the Function App to forward events to")
		flags.StringVar(&a.functionsKey, "functions-key", "", "`file` with the key that it admits")
	}
	flags.StringVar(&a.account, "storage-account", "", "`URL` of the Blob account for --store az://PREFIX, in place of a connection string")
	flags.StringVar(&a.identity, "managed-identity", "", "client `id` of the managed identity that signs for that account")
}

func (a *azureFlags) configure(config *local.Config, store string) (err error) {
	if a.webhookKey != "" {
		if config.WebhookKey, err = readKey("--webhook-key", a.webhookKey); err != nil {
			return err
		}
	}
	if a.functionsURL != "" {
		key, err := readKey("--functions-key", a.functionsKey)
		if err != nil {
			return err
		}
		if config.Forwarder, err = handler.NewForwarder(a.functionsURL, key); err != nil {
			return usageError{err}
		}
	}
	switch {
	case a.account != "" && a.identity == "":
		return usagef("--storage-account needs --managed-identity: give the client id of this host's identity")
	case a.account != "":
		identity, err := azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ID: azidentity.ClientID(a.identity)})
		if err == nil {
			config.Stores, err = gateway.DelegatedStores(store, a.account, identity, nil)
		}
		return err
	case store != "":
		config.Stores, err = gateway.OwnersStores(store)
	}
	return err
}

func readKey(flag, path string) (string, error) {
	text, _ := os.ReadFile(path) // the message below fits a file that is not there too
	key, err := checkKey(string(text))
	if err != nil {
		return "", usagef("%s must name a file with a key, and %q %v", flag, path, err)
	}
	return key, nil
}

// checkKey refuses what could be guessed. Azure passes on a Key Vault reference as it stands when it cannot read it.
func checkKey(text string) (string, error) {
	const shortest = 20
	key := strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	if strings.HasPrefix(key, "@Microsoft.KeyVault") {
		return "", errors.New("is a Key Vault reference that Azure could not read: give the app's identity access to the secret")
	}
	if len(key) < shortest || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("is not one word of %d characters or more: `reprise keys` makes one", shortest)
	}
	return key, nil
}

// metadataFlag has no default: the address is called only where somebody has named it.
func metadataFlag(flags *pflag.FlagSet, usage string) *agent.Metadata {
	metadata := new(agent.Metadata)
	flags.Func("metadata-url", "`address` of Azure's instance metadata service; "+usage, func(address string) error {
		if parsed, err := url.Parse(address); address != "" && (err != nil || parsed.Scheme != "http" || parsed.Host == "") {
			return errors.New("it is not an address: write it like http://HOST")
		}
		metadata.URL = address
		return nil
	})
	return metadata
}
