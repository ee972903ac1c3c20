package embedded

import (
	"fmt"
	"strings"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
)

// authority is an operator that vouches for Reprise's account and nothing else. Its own key is not kept.
type authority struct {
	operator      *jwt.OperatorClaims
	operatorToken string
	system        string
	// accounts holds each account's token by its id.
	accounts map[string]string
}

func vouchFor(account nkeys.KeyPair) (a authority, err error) {
	operator, err := nkeys.CreateOperator()
	if err != nil {
		return a, err
	}
	system, err := nkeys.CreateAccount()
	if err != nil {
		return a, err
	}
	operatorID, _ := operator.PublicKey()
	accountID, _ := account.PublicKey()
	a = authority{operator: jwt.NewOperatorClaims(operatorID), accounts: map[string]string{}}
	a.system, _ = system.PublicKey()

	ours := jwt.NewAccountClaims(accountID)
	ours.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1}
	for _, claims := range []*jwt.AccountClaims{ours, jwt.NewAccountClaims(a.system)} {
		if a.accounts[claims.Subject], err = claims.Encode(operator); err != nil {
			return a, err
		}
	}
	a.operatorToken, err = a.operator.Encode(operator)
	return a, err
}

// trust sets the server up as an operator would an outside one,
// so that credentials are issued in one way for both.
func trust(options *server.Options, account nkeys.KeyPair) error {
	a, err := vouchFor(account)
	if err != nil {
		return err
	}
	options.SystemAccount, options.TrustedOperators = a.system, []*jwt.OperatorClaims{a.operator}
	options.AccountResolver = new(server.MemAccResolver)
	for id, token := range a.accounts {
		if err := options.AccountResolver.Store(id, token); err != nil {
			return err
		}
	}
	return nil
}

// Settings returns the text with which an outside nats-server behaves as the embedded one.
// It makes account.seed in the folder, unless that is there.
func Settings(folder string) (string, error) {
	account, err := accountKey(folder)
	if err != nil {
		return "", err
	}
	a, err := vouchFor(account)
	var preload strings.Builder
	for id, token := range a.accounts {
		fmt.Fprintf(&preload, "  %s: %q\n", id, token)
	}
	return fmt.Sprintf("jetstream { sync_interval: always }\nmax_payload: 8MB\noperator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {\n%s}\n",
		a.operatorToken, a.system, &preload), err
}
