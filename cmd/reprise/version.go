package main

import (
	"cmp"
	"fmt"
	"io"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker in a packaged build.
var release string

func versionCommand(*settings) *cobra.Command {
	type build struct {
		Version string `json:"version"`
		Go      string `json:"go"`
	}
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Example: "  reprise version", Args: cobra.NoArgs}
	return reporting(cmd, func(*cobra.Command, []string) (build, error) {
		info, _ := debug.ReadBuildInfo() // always there in a module build
		return build{cmp.Or(release, info.Main.Version), info.GoVersion}, nil
	}, func(w io.Writer, b build) {
		fmt.Fprintln(w, "reprise", b.Version, b.Go)
	})
}
