package api

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
)

const socketName = "reprise.sock"

// Listen opens the Unix socket in the state folder, in place of any left there.
// Anyone may connect: the server tells callers apart by their user id.
func Listen(folder string) (net.Listener, error) {
	_ = os.Remove(filepath.Join(folder, socketName)) // if this fails, so does Listen
	return atSocket(folder, func(path string) (net.Listener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false) // the path is only good during this call
		return listener, os.Chmod(path, 0o666)
	})
}

// atSocket reaches the socket through a descriptor of its folder,
// because a socket's own path may not exceed 107 bytes.
func atSocket[T any](folder string, use func(path string) (T, error)) (T, error) {
	dir, err := os.Open(folder)
	if err != nil {
		var none T
		return none, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName))
}
