package gateway

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/checkpoint/store"
	"github.com/reprise/reprise/doctor"
)

// Stores gives each user a checkpoint store of their own.
type Stores interface {
	Grant(ctx context.Context, uid int, until time.Time) (api.Grant, error)
	Check(ctx context.Context) doctor.Finding
}

const storeFinding = "checkpoints"

// OwnersStores returns the stores under a folder, or in the containers whose names begin az://PREFIX.
func OwnersStores(location string) (Stores, error) {
	if prefix, blob := strings.CutPrefix(location, "az://"); blob {
		connection := os.Getenv("AZURE_STORAGE_CONNECTION_STRING")
		if connection == "" {
			return nil, fmt.Errorf("the store %s needs AZURE_STORAGE_CONNECTION_STRING: set it to the storage account's", location)
		}
		return &containers{connection: connection, prefix: prefix}, nil
	}
	if strings.Contains(location, "://") {
		return nil, errors.New("the service gives each user a store of their own: name a folder, or az://PREFIX, not one container's URL")
	}
	root, err := filepath.Abs(location)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(root, 0o711); err != nil {
		return nil, fmt.Errorf("the checkpoint folder cannot be made: %w", err)
	}
	// Whoever could write here could plant a link for root to follow.
	if info, err := os.Stat(root); err != nil || info.Mode()&0o022 != 0 {
		return nil, fmt.Errorf("others can write to the checkpoint folder: chmod 711 %s", root)
	}
	return folders(root), nil
}

// folders holds one folder for each user id, which only that user can open.
type folders string

func (root folders) Grant(_ context.Context, uid int, _ time.Time) (api.Grant, error) {
	path := filepath.Join(string(root), strconv.Itoa(uid))
	err := os.Mkdir(path, 0o700)
	if err == nil || errors.Is(err, fs.ErrExist) {
		err = os.Lchown(path, uid, -1)
	}
	if err != nil {
		return api.Grant{}, fmt.Errorf("the service cannot make your checkpoint folder (%w): it must run as root", err)
	}
	return api.Grant{Store: path}, nil
}

func (root folders) Check(context.Context) doctor.Finding {
	if opened, err := store.Open(string(root)); err == nil && opened.Remote() {
		return doctor.Fine(storeFinding, "in the shared folder "+string(root))
	}
	return doctor.Warning(storeFinding, string(root)+" is on this host's own disk, so only nodes that mount it can save",
		"export it to the nodes at the same path, or set --store to a shared folder or az://PREFIX")
}

// containers holds one Blob container for each user id.
type containers struct {
	connection, prefix string
	made               sync.Map
}

func (c *containers) Grant(ctx context.Context, uid int, until time.Time) (api.Grant, error) {
	name := c.prefix + "-" + strconv.Itoa(uid)
	if _, made := c.made.Load(uid); !made {
		if err := store.CreateContainer(ctx, c.connection, name); err != nil {
			return api.Grant{}, err
		}
		c.made.Store(uid, true)
	}
	url, err := store.SignContainer(c.connection, name, until)
	return api.Grant{Store: url, Expires: until}, err
}

func (c *containers) Check(ctx context.Context) doctor.Finding {
	if err := store.CreateContainer(ctx, c.connection, c.prefix+"-"+strconv.Itoa(os.Geteuid())); err != nil {
		return doctor.Fault(storeFinding, err.Error(), "check AZURE_STORAGE_CONNECTION_STRING, and that this host reaches the account")
	}
	return doctor.Fine(storeFinding, "in the Blob containers "+c.prefix+"-UID")
}

// OneStore gives every caller the same store, which suits a site with one user.
type OneStore string

// Grant implements Stores.
func (s OneStore) Grant(context.Context, int, time.Time) (api.Grant, error) {
	return api.Grant{Store: string(s)}, nil
}

// Check implements Stores.
func (OneStore) Check(context.Context) doctor.Finding {
	return doctor.Fine(storeFinding, "in one store for all")
}
