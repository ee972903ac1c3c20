package sitetest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

var binDir string

// Main is the TestMain of a package that runs the real binary.
func Main(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "reprise-bin"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var build = sync.OnceValue(func() error {
	// go test reuses a result unless a file that the test looked at has changed.
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err == nil {
		err = filepath.Walk(strings.TrimSpace(string(module)), func(_ string, info fs.FileInfo, _ error) error {
			if info != nil && info.IsDir() && strings.HasPrefix(info.Name(), ".") {
				return filepath.SkipDir
			}
			return nil
		})
	}
	if err != nil {
		return err
	}
	output, err := exec.Command("go", "build", "-o", binDir, "github.com/reprise/reprise/cmd/reprise").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return os.Chmod(binDir, 0o755)
})

// Binary is the path of `reprise`, built once, which any user can run.
func Binary(t testing.TB) string {
	t.Helper()
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(binDir, "reprise")
}

// Process is a program that runs in the background until the test ends.
type Process struct {
	Cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Spawn starts cmd. If the test fails, it shows what the program printed.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	log, err := os.CreateTemp(t.TempDir(), "log")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	p := &Process{cmd, log.Name(), make(chan struct{})}
	go func() { _ = cmd.Wait(); close(p.exited) }()
	t.Cleanup(func() {
		if p.Stop(); t.Failed() {
			t.Logf("%v printed:\n%s", cmd.Args, p.Log())
		}
	})
	return p
}

// Log is what it has printed so far.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// Exited is closed when it has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Stop asks it to end, and in the end makes it.
func (p *Process) Stop() {
	_ = p.Cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(10 * time.Second):
		p.Kill()
	}
}

// Kill ends it as a crash would.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill()
	<-p.exited
}
