// Package azurite runs Microsoft's Blob emulator for tests.
package azurite

import (
	"bufio"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"

	"github.com/reprise/reprise/internal/need"
)

// Start runs an empty Azurite on a free loopback port until the test ends.
func Start(t testing.TB) (connectionString string) {
	t.Helper()
	need.Programs(t, "azurite-blob")
	connectionString, stop, err := Launch(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(stop)
	return connectionString
}

// Launch runs Azurite with its data in a folder, until stop is called.
func Launch(folder string) (connectionString string, stop func(), err error) {
	key := base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	cmd := exec.Command("azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", "0", "--location", folder,
		"--silent", "--disableTelemetry", "--skipApiVersionCheck")
	cmd.Env = append(os.Environ(), "AZURITE_ACCOUNTS=reprise:"+key)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return "", nil, err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return "", nil, err
	}
	stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	listening, said := regexp.MustCompile(`listens on (http://127\.0\.0\.1:\d+)`), ""
	for lines := bufio.NewScanner(output); lines.Scan(); said += lines.Text() + "\n" {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return fmt.Sprintf("DefaultEndpointsProtocol=http;AccountName=reprise;AccountKey=%s;BlobEndpoint=%s/reprise;", key, match[1]), stop, nil
		}
	}
	stop()
	return "", nil, fmt.Errorf("azurite did not start: %s", said)
}
