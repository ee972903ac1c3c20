package api

import (
	"context"
	"io"
	"net/http"
)

// Backup streams a copy of the records and the ledger. records.CheckBackup tells whether it came whole.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	response, err := c.send(ctx, http.MethodGet, "/v1/backup", nil)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}
