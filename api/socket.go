package api

import (
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const socketName = "reprise.sock"

// Listen opens the Unix socket in the state folder, in place of any left there.
// Anyone may connect: the server tells callers apart by their user id.
func Listen(folder string) (net.Listener, error) {
	_ = Unlisten(folder) // if this fails, so does Listen
	return atSocket(folder, func(path string) (net.Listener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false) // the path is only good during this call
		return listener, os.Chmod(path, 0o666)
	})
}

// ServedFrom reports whether a service has used the state folder on this host.
func ServedFrom(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, socketName))
	return err == nil
}

// Unlisten removes the socket.
func Unlisten(folder string) error { return os.Remove(filepath.Join(folder, socketName)) }

// atSocket reaches the socket through a descriptor of its folder,
// because a socket's own path may not exceed 107 bytes.
func atSocket[T any](folder string, use func(path string) (T, error)) (T, error) {
	dir, err := os.OpenFile(folder, unix.O_PATH, 0)
	if err != nil {
		var none T
		return none, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}
