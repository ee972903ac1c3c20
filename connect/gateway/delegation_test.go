package gateway_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/reprise/reprise/connect/gateway"
	"github.com/reprise/reprise/internal/await"
	"github.com/reprise/reprise/internal/need"
	"github.com/reprise/reprise/internal/sitetest"
	"github.com/reprise/reprise/local"
)

// emulatedIdentity gives the unsigned token that Azurite's basic OAuth takes.
type emulatedIdentity struct{}

func (emulatedIdentity) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	const id = "00000000-0000-0000-0000-000000000001"
	now, part := time.Now(), func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	claims := fmt.Sprintf(`{"aud": "https://storage.azure.com", "iss": "https://sts.windows.net/%s/", "oid": %[1]q, "tid": %[1]q, "iat": %[2]d, "nbf": %[2]d, "exp": %d}`,
		id, now.Unix()-60, now.Unix()+3600)
	return azcore.AccessToken{Token: part(`{"alg": "HS256"}`) + "." + part(claims) + "." + part("none"), ExpiresOn: now.Add(time.Hour)}, nil
}

func TestADelegatedGrantOpensOneContainer(t *testing.T) {
	need.Programs(t, "azurite-blob")
	const host = "devstoreaccount1.blob.localhost" // the SDK signs for the account in the host's name
	keys, address := t.TempDir(), sitetest.FreeAddress(t)
	_, noKeys := local.MakeKeys(keys, []string{host})
	authority, noAuthority := os.ReadFile(filepath.Join(keys, "ca.pem"))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	client := &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return net.Dial("tcp", address) },
	}}
	stores, err := gateway.DelegatedStores("az://saved", "https://"+host, emulatedIdentity{},
		&service.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: client, Retry: policy.RetryOptions{MaxRetries: -1}}})
	if err := errors.Join(noKeys, noAuthority, err); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("azurite-blob", "--blobHost=127.0.0.1", "--blobPort="+strings.TrimPrefix(address, "127.0.0.1:"), "--inMemoryPersistence",
		"--oauth=basic", "--cert=server.pem", "--key=server.key", "--silent", "--disableTelemetry", "--skipApiVersionCheck")
	cmd.Dir = keys
	azurite := sitetest.Spawn(t, cmd)
	await.That(t, "Azurite", func() bool { return strings.Contains(azurite.Log(), "listens") })

	grant := func(uid int, life time.Duration) (string, time.Duration) {
		t.Helper()
		grant, err := stores.Grant(t.Context(), uid, time.Now().Add(life))
		if err != nil {
			t.Fatal(err)
		}
		return grant.Store, time.Until(grant.Expires)
	}
	put := func(store string) int {
		request, _ := http.NewRequest(http.MethodPut, strings.Replace(store, "?", "/piece?", 1), strings.NewReader("data"))
		request.Header.Set("X-Ms-Blob-Type", "BlockBlob")
		response, err := client.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		_, _ = io.Copy(io.Discard, response.Body)
		return response.StatusCode
	}
	own, _ := grant(1001, time.Hour)
	expired, _ := grant(1002, -time.Minute)
	if mine, others, late := put(own), put(strings.Replace(own, "saved-1001", "saved-1002", 1)), put(expired); mine != 201 || others != 403 || late != 403 || !strings.Contains(own, "skoid=") {
		t.Errorf("the owner got %d, a stranger %d and an expired grant %d", mine, others, late)
	}
	azurite.Stop()
	if _, life := grant(1001, 30*24*time.Hour); life > 7*24*time.Hour || life < 6*24*time.Hour {
		t.Errorf("with the account away, a grant on a key of seven days lasts %s", life)
	}
}
