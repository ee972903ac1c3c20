package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/doctor"
)

// keyLife is the seven days that Azure allows a delegation key, less room for clocks that differ.
const keyLife = 7*24*time.Hour - time.Hour

// delegated holds one Blob container for each user id, in an account whose keys Reprise never sees.
type delegated struct {
	account *service.Client
	prefix  string
	made    sync.Map

	mutex   sync.Mutex
	key     *service.UserDelegationCredential
	expires time.Time
	tried   time.Time
}

// DelegatedStores returns the stores in the account's containers whose names begin az://PREFIX.
// The identity needs the role Storage Blob Data Contributor on the account.
func DelegatedStores(location, account string, identity azcore.TokenCredential, options *service.ClientOptions) (Stores, error) {
	prefix, blob := strings.CutPrefix(location, "az://")
	if address, err := url.Parse(account); !blob || err != nil || address.Scheme != "https" || address.RawQuery != "" {
		return nil, errors.New("write --storage-account https://ACCOUNT.blob.core.windows.net with --store az://PREFIX")
	}
	client, err := service.NewClient(account, identity, options)
	return &delegated{account: client, prefix: prefix}, err
}

func (d *delegated) Grant(ctx context.Context, uid int, until time.Time) (api.Grant, error) {
	name := d.prefix + "-" + strconv.Itoa(uid)
	container := d.account.NewContainerClient(name)
	if _, made := d.made.Load(uid); !made {
		if _, err := container.Create(ctx, nil); err != nil && !bloberror.HasCode(err, bloberror.ContainerAlreadyExists) {
			return api.Grant{}, refusedBy("making the container "+name, err)
		}
		d.made.Store(uid, true)
	}
	key, until, err := d.keyUntil(ctx, until)
	if err != nil {
		return api.Grant{}, refusedBy("getting a delegation key", err)
	}
	signature, err := sas.BlobSignatureValues{
		Protocol: sas.ProtocolHTTPS, ExpiryTime: until.UTC(), ContainerName: name,
		Permissions: (&sas.ContainerPermissions{Read: true, Create: true, Write: true, Delete: true, List: true}).String(),
	}.SignWithUserDelegation(key)
	return api.Grant{Store: container.URL() + "?" + signature.Encode(), Expires: until}, err
}

// keyUntil returns a key, and how much of the time asked for it covers. A SAS dies with its key.
func (d *delegated) keyUntil(ctx context.Context, until time.Time) (*service.UserDelegationCredential, time.Time, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	now := time.Now().UTC()
	// While Azure gives no new key, the old one serves for shorter grants.
	serves := d.expires.After(now.Add(grantMargin))
	if until.After(d.expires) && (!serves || now.Sub(d.tried) > time.Minute) {
		d.tried = now
		expires := now.Add(keyLife).Truncate(time.Second)
		key, err := d.account.GetUserDelegationCredential(ctx, service.KeyInfo{
			Start: new(now.Add(-15 * time.Minute).Format(sas.TimeFormat)), Expiry: new(expires.Format(sas.TimeFormat)),
		}, nil)
		if err == nil {
			d.key, d.expires = key, expires
		} else if !serves {
			return nil, until, err
		}
	}
	if until.After(d.expires) {
		until = d.expires
	}
	return d.key, until, nil
}

// refusedBy keeps one line of the SDK's errors, which quote whole replies.
func refusedBy(doing string, err error) error {
	cause, _, _ := strings.Cut(err.Error(), "\n")
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok {
		cause = fmt.Sprint("the account answered ", refusal.StatusCode, " ", refusal.ErrorCode)
	}
	return fmt.Errorf("%s: %s", doing, cause)
}

func (d *delegated) Check(ctx context.Context) doctor.Finding {
	if _, err := d.Grant(ctx, os.Geteuid(), time.Now().Add(time.Minute)); err != nil {
		return doctor.Fault(storeFinding, err.Error(), "give this host the identity in --managed-identity, and that the role Storage Blob Data Contributor on the account")
	}
	return doctor.Fine(storeFinding, "in the Blob containers "+d.prefix+"-UID, by user delegation")
}
