// Package store keeps immutable objects in a folder or an Azure Blob container.
package store

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// What can go wrong with a store. Only ErrUnreachable is worth trying again.
var (
	ErrNotFound    = errors.New("no such object")
	ErrExists      = errors.New("the object exists")
	ErrUnreachable = errors.New("the store is unreachable")
	ErrRefused     = errors.New("the store cannot be used")
)

// Object describes one stored object.
type Object struct {
	Key      string
	Size     int64
	Modified time.Time
}

// Store holds objects under slash-separated keys. It is safe for concurrent use.
type Store interface {
	// Create stores an object whole and durably, or not at all. It never replaces one.
	Create(ctx context.Context, key string, data []byte) error
	// Read fills p from an offset. An object that ends too soon is ErrNotFound.
	Read(ctx context.Context, key string, offset int64, p []byte) error
	// List returns the objects whose keys start with prefix, in any order.
	List(ctx context.Context, prefix string) ([]Object, error)
	// Delete removes an object, if it exists.
	Delete(ctx context.Context, key string) error
	// Remote says whether the bytes cross a network.
	Remote() bool
	// String names the store, without any secret.
	String() string
}

var mistyped = regexp.MustCompile(`^(?i)(~|az:|https?:|file:)`)

// Open returns the store at a location without calling it: a folder, a Blob container's URL
// with a SAS, or az://CONTAINER with AZURE_STORAGE_CONNECTION_STRING.
func Open(location string) (Store, error) {
	scheme, rest, isURL := strings.Cut(location, "://")
	switch scheme = strings.ToLower(scheme); {
	case location == "":
		return nil, fmt.Errorf("%w: name a folder, a container URL with a SAS, or az://CONTAINER", ErrRefused)
	case strings.Contains(location, "AccountKey=") || !isURL && strings.Contains(location, "sig="):
		return nil, fmt.Errorf("%w: give a whole https:// URL, or put the connection string in %s and use az://CONTAINER", ErrRefused, connectionVariable)
	case mistyped.MatchString(location) && !isURL:
		return nil, fmt.Errorf("%w: %.20q would be a folder here, and lost with this node; write az://CONTAINER, or $HOME for ~", ErrRefused, location)
	case !isURL:
		return openFolder(location)
	case scheme == "file":
		return openFolder(rest)
	case scheme == "az":
		return openNamedContainer(rest)
	case scheme == "http" || scheme == "https":
		return openSignedContainer(location)
	}
	return nil, fmt.Errorf("%w: %.20q is no known scheme; use a folder, https:// or az://", ErrRefused, scheme)
}

// Prepare makes the store's folder, or its container where the credentials allow that.
func Prepare(ctx context.Context, s Store) error {
	if p, ok := s.(interface{ prepare(context.Context) error }); ok {
		return p.prepare(ctx)
	}
	return nil
}

// Ping checks with one cheap call that the store answers.
func Ping(ctx context.Context, s Store) error {
	_, err := s.List(ctx, ".ping/")
	return err
}

// IsFolder says whether a location names a folder.
func IsFolder(location string) bool {
	s, _ := Open(location)
	_, is := s.(folder)
	return is
}
