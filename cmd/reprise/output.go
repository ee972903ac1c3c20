package main

import (
	"encoding/json"
	"io"

	"github.com/spf13/cobra"
)

// reporting gives cmd a --json flag and runs it: produce makes the result,
// which is printed as JSON, or for people by show.
func reporting[T any](cmd *cobra.Command, produce func(*cobra.Command, []string) (T, error), show func(io.Writer, T)) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print the result as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result, err := produce(cmd, args)
		if err != nil {
			return err
		}
		if !*asJSON {
			show(cmd.OutOrStdout(), result)
			return nil
		}
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	}
	return cmd
}
