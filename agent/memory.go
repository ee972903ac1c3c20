package agent

import (
	"os"
	"regexp"
	"runtime/debug"
	"strconv"

	"golang.org/x/sys/unix"
)

// shed gives back what starting up, or a benchmark, left in memory. Most of that is
// pages of the program's other commands, which the kernel maps again if they are needed.
func shed() {
	debug.FreeOSMemory()
	mappings, _ := os.ReadFile("/proc/self/smaps") // without it the agent is only larger
	// Only a read-only mapping of a file, with no page of its own, can be dropped and lose nothing.
	unchanged := regexp.MustCompile(`(?m)^([0-9a-f]+)-([0-9a-f]+) r-[-x]p [^/\n]*/.*\n(?:[A-Z].*\n)*?Anonymous: +0 kB$`)
	for _, mapping := range unchanged.FindAllStringSubmatch(string(mappings), -1) {
		start, _ := strconv.ParseUint(mapping[1], 16, 64)
		end, _ := strconv.ParseUint(mapping[2], 16, 64)
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(start), uintptr(end-start), unix.MADV_DONTNEED)
	}
}
