package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/reprise/reprise/api"
)

const systemData = "/var/lib/reprise"

// settings are the flags that every command takes.
type settings struct {
	siteFile string
	data     string
}

func addSettings(root *cobra.Command) *settings {
	s := new(settings)
	flags := root.PersistentFlags()
	flags.StringVar(&s.siteFile, "site", "", "site `file` that overrides the built-in sizes, prices and policy")
	flags.StringVar(&s.data, "data", defaultData(), "state `folder`, where the service on this host is found")
	return s
}

// defaultData is the host's state folder where there is one, or else the user's own.
func defaultData() string {
	home, noHome := os.UserHomeDir()
	if _, err := os.Stat(systemData); err == nil || noHome != nil || os.Geteuid() == 0 {
		return systemData
	}
	return filepath.Join(home, ".local", "state", "reprise")
}

// client returns a client of the service, without calling it.
func (s *settings) client() (*api.Client, error) {
	return api.Local(s.data), nil
}

// flagsFromEnvironment fills each flag that was not given from REPRISE_ and its name.
func flagsFromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "REPRISE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(variable); value != "" && !flag.Changed && err == nil {
			if err = flags.Set(flag.Name, value); err != nil {
				err = fmt.Errorf("%s: %w", variable, err)
			}
		}
	})
	return err
}
