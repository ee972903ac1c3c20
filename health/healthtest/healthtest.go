// Package healthtest stands in for InfiniBand hardware: the kernel's files for a
// port, and perftest programs that connect to each other over loopback.
package healthtest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var programs = []string{"ib_read_bw", "ib_write_bw", "ib_read_lat", "ib_write_lat"}

// Node is one machine's hardware, which is healthy at first.
type Node struct {
	// Bin holds its perftest programs, and is to be its PATH.
	Bin        string
	InfiniBand string
	Port       int
	t          testing.TB
}

// NewNode needs the test's package to call StandIn in an init function.
func NewNode(t testing.TB) Node {
	n := Node{Bin: t.TempDir(), InfiniBand: t.TempDir(), Port: freePorts(t), t: t}
	self, err := os.Executable()
	n.must(err)
	for _, program := range programs {
		n.write(filepath.Join(n.Bin, program), fmt.Sprintf("#!/bin/sh\nSTAND_IN=%q exec %q %s \"$@\"", n.Bin, self, program))
	}
	n.write(filepath.Join(n.InfiniBand, "mlx5_an0/ports/1/link_layer"), "Ethernet")
	for name, value := range map[string]string{"link_layer": "InfiniBand", "state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "200 Gb/sec (4X HDR)"} {
		n.Set(name, value)
	}
	for name := range strings.FieldsSeq("port_xmit_data port_rcv_data link_downed link_error_recovery local_link_integrity_errors symbol_error port_rcv_errors port_xmit_discards") {
		n.Set("counters/"+name, "1000")
	}
	n.SetLink("197")
	return n
}

// freePorts finds four in a row, between those of the test clusters and the kernel's own.
func freePorts(t testing.TB) int {
	for {
		first := 28400 + 4*rand.IntN(1000)
		// The UDP port of that number claims the block.
		if claim, err := net.ListenPacket("udp", fmt.Sprint("127.0.0.1:", first)); err == nil {
			t.Cleanup(func() { _ = claim.Close() })
			return first
		}
	}
}

func (n Node) must(err error) {
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n Node) write(path, text string) {
	n.must(os.MkdirAll(filepath.Dir(path), 0o755))
	n.must(os.WriteFile(path, []byte(text+"\n"), 0o755))
}

// Set writes one of the port's files.
func (n Node) Set(name, value string) {
	n.write(filepath.Join(n.InfiniBand, "mlx5_ib0/ports/1", name), value)
}

// SetLink gives the link's speed in Gb/s, or has its programs "hang", or "die" at once.
func (n Node) SetLink(behaviour string) { n.write(filepath.Join(n.Bin, "link"), behaviour) }

// Runs lists the commands that the node has run.
func (n Node) Runs() string {
	text, _ := os.ReadFile(filepath.Join(n.Bin, "runs"))
	return string(text)
}

// StandIn does not return if this process was started as a perftest program.
func StandIn() {
	folder := os.Getenv("STAND_IN")
	if folder == "" {
		return
	}
	if err := perftest(folder, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// perftest takes one connection, needs equal options on both sides, and runs at the slower one's speed.
func perftest(folder string, command []string) error {
	runs, err := os.OpenFile(filepath.Join(folder, "runs"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	fmt.Fprintln(runs, strings.Join(command, " "))
	link, _ := os.ReadFile(filepath.Join(folder, "link"))
	behaviour := strings.TrimSpace(string(link))
	if behaviour == "die" {
		return os.ErrProcessDone
	}
	at := slices.Index(command, "-p")
	conn, err := meet(command[at+1], command[at+2:])
	if err != nil {
		return err
	}
	if behaviour == "hang" {
		time.Sleep(5 * time.Minute)
	}
	own, _ := strconv.ParseFloat(behaviour, 64)
	options := strings.Join(command[:at], "_")
	fmt.Fprintln(conn, options, own)
	var theirOptions string
	var theirs float64
	if _, err := fmt.Fscanln(conn, &theirOptions, &theirs); err != nil || theirOptions != options {
		return fmt.Errorf(" Completion with error at client\n Failed status 10: wr_id 0")
	}
	verb := map[bool]string{true: "Write", false: "Read"}[strings.Contains(command[0], "write")]
	if strings.HasSuffix(command[0], "_lat") {
		fmt.Printf(" RDMA_%s Latency Test\n #bytes #iterations t_min[usec] t_max[usec] t_typical[usec]\n 2 1000 1.5 4.0 1.7\n-----\n", verb)
	} else {
		fmt.Printf(" RDMA_%s BW Test\n #bytes #iterations BW peak[Gb/sec] BW average[Gb/sec]\n 8388608 5000 199.0 %.2f\n-----\n", verb, min(own, theirs))
	}
	return nil
}

func meet(port string, host []string) (net.Conn, error) {
	if len(host) > 0 {
		conn, err := net.Dial("tcp", net.JoinHostPort(host[0], port))
		if err != nil {
			return nil, fmt.Errorf("Couldn't connect to %s:%s", host[0], port) //nolint:staticcheck // perftest's words
		}
		return conn, nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	if err != nil {
		return nil, fmt.Errorf("Couldn't listen to port %s", port) //nolint:staticcheck // perftest's words
	}
	defer listener.Close()
	return listener.Accept()
}
