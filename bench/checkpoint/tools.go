package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/reprise/reprise/internal/azurite"
)

// tool is the shell commands of one contender, in which $N is its name. Reprise comes first.
// All check the data that they move, and all make a save durable.
type tool struct{ name, prepare, save, restore string }

const resticSave = "cd source && restic -q backup . "

var folderTools = []tool{
	{"reprise", "", "./reprise checkpoint save source --store stores/$N --name n", "./reprise checkpoint restore --store stores/$N --name n --to out"},
	{"restic", "restic -q init", resticSave, "restic -q restore latest --sparse --target out"},
	{"restic-raw", "restic -q init", resticSave + "--compression off", "restic -q restore latest --sparse --target out"},
	{"rclone", "", "rclone sync source stores/$N && sync -f .", "rclone copy stores/$N out"},
	{"tar-zstd", "", "tar -SC source -c . | zstd -1 -T0 >stores/$N && sync -f .", "mkdir out && zstd -dc stores/$N | tar -C out -x"},
}

var blobTools = []tool{
	{"reprise", "rclone mkdir az:$N", "./reprise checkpoint save source --store az://$N --name n", "./reprise checkpoint restore --store az://$N --name n --to out"},
	folderTools[1],
	{"rclone", "rclone mkdir az:$N", "rclone sync source az:$N", "rclone copy az:$N out"},
	{"tar-zstd", "rclone mkdir az:$N", "tar -SC source -c . | zstd -1 -T0 | rclone rcat az:$N/a", "mkdir out && rclone cat az:$N/a | zstd -dc | tar -C out -x"},
}

// sample is the cost of one command.
type sample struct{ seconds, cpu, sentMiB, memoryMiB float64 }

func (b *bench) shell(t tool, command string) (sample, error) {
	cmd := exec.Command("bash", "-o", "pipefail", "-c", command)
	cmd.Dir = b.dir
	cmd.Env = append(os.Environ(), "N="+t.name, "RCLONE_CONFIG=/dev/null", "RESTIC_PASSWORD=bench",
		"RESTIC_CACHE_DIR="+b.dir+"/stores/cache", "RESTIC_REPOSITORY="+b.dir+"/stores/"+t.name)
	var sent int64
	if b.blob {
		cmd.Env = append(append(cmd.Env, b.link.settings...), "RESTIC_REPOSITORY=rclone:az:"+t.name)
		b.link.sent.Store(0)
	}
	start := time.Now()
	output, err := cmd.CombinedOutput()
	elapsed := time.Since(start)
	if err != nil {
		return sample{}, fmt.Errorf("%s: %w: %s", command, err, output)
	}
	if b.blob {
		sent = b.link.sent.Load()
	}
	state := cmd.ProcessState
	return sample{elapsed.Seconds(), (state.UserTime() + state.SystemTime()).Seconds(), float64(sent) / (1 << 20),
		float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024}, nil
}

// link leads to an Azurite, and counts the bytes that clients send.
type link struct {
	settings []string
	sent     atomic.Int64
	close    func()
}

func openLink(folder string) (*link, error) {
	connection, stop, err := azurite.Launch(folder)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		stop()
		return nil, err
	}
	fields := regexp.MustCompile(`AccountName=(.*);AccountKey=(.*);BlobEndpoint=http://(.*?)/`).FindStringSubmatch(connection)
	account, key, address, endpoint := fields[1], fields[2], fields[3], "http://"+listener.Addr().String()+"/"+fields[1]
	l := &link{close: func() { listener.Close(); stop() }, settings: []string{
		fmt.Sprintf("AZURE_STORAGE_CONNECTION_STRING=AccountName=%s;AccountKey=%s;BlobEndpoint=%s", account, key, endpoint),
		"RCLONE_CONFIG_AZ_TYPE=azureblob", "RCLONE_CONFIG_AZ_ACCOUNT=" + account, "RCLONE_CONFIG_AZ_KEY=" + key, "RCLONE_CONFIG_AZ_ENDPOINT=" + endpoint,
	}}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go l.relay(client, address)
		}
	}()
	return l, nil
}

func (l *link) relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return // the client reports it
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, server)
		client.Close()
	}()
	_, _ = io.CopyBuffer(server, io.TeeReader(client, l), make([]byte, 1<<20))
}

func (l *link) Write(p []byte) (int, error) {
	l.sent.Add(int64(len(p)))
	return len(p), nil
}
