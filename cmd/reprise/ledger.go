package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/reprise/reprise/api"
	"github.com/reprise/reprise/charging/ledger"
)

func ledgerCommand(s *settings) *cobra.Command {
	return group("ledger", "Read, check, close and back up the accounts",
		statementCommand(s), chargesCommand(s), reconcileCommand(s), verifyLedgerCommand(s), closeCommand(s), backUpCommand(s), restoreLedgerCommand(s))
}

// streaming runs a command that writes a file's worth from the service.
func streaming(s *settings, cmd *cobra.Command, write func(context.Context, *api.Client, io.Writer) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := s.client()
		if err != nil {
			return err
		}
		return write(cmd.Context(), client, cmd.OutOrStdout())
	}
	return cmd
}

// callingAtLength is calling without its time limit, for work that grows with the ledger or with a file.
func callingAtLength[T any](s *settings, cmd *cobra.Command, call func(context.Context, *api.Client, []string) (T, error), show func(io.Writer, T)) *cobra.Command {
	return calling(s, cmd, func(_ context.Context, client *api.Client, args []string) (T, error) {
		return call(cmd.Context(), client, args)
	}, show)
}

func verifyLedgerCommand(s *settings) *cobra.Command {
	var audit ledger.Audit
	cmd := &cobra.Command{
		Use: "verify", Short: "Rebuild every balance from the entries, and check them", Example: "  reprise ledger verify", Args: cobra.NoArgs,
		PostRunE: func(*cobra.Command, []string) error {
			if len(audit.Faults) > 0 {
				return exitStatus(1)
			}
			return nil
		},
	}
	return callingAtLength(s, cmd, func(ctx context.Context, client *api.Client, _ []string) (_ ledger.Audit, err error) {
		audit, err = client.Verify(ctx)
		return audit, err
	}, func(w io.Writer, audit ledger.Audit) {
		table := newTable(w, "PROJECT", "ACCOUNT", "BALANCE", "CURRENCY")
		for _, b := range audit.Balances {
			row(table, b.Project, b.Kind, b.Amount, b.Currency)
		}
		table.Flush()
		fmt.Fprintf(w, "\n%d entries in %d transactions; %d attempts charged; %d holds stand.\n", audit.Entries, audit.Transactions, audit.Attempts, audit.Holds)
		for _, fault := range audit.Faults {
			fmt.Fprintln(w, "FAIL", inert(fault))
		}
		if len(audit.Faults) == 0 {
			fmt.Fprintln(w, "Debits equal credits, and no attempt is charged twice.")
		}
	})
}

func closeCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use: "close MONTH", Short: "Freeze the statements of a month, and of all before it", Example: "  reprise ledger close 2027-03", Args: cobra.ExactArgs(1),
	}
	return calling(s, cmd, func(ctx context.Context, client *api.Client, args []string) (api.Closed, error) {
		month, err := ledger.ParseMonth(args[0])
		if err != nil {
			return api.Closed{}, usageError{err}
		}
		return client.CloseMonth(ctx, month)
	}, func(w io.Writer, closed api.Closed) {
		fmt.Fprintf(w, "%s is closed. Later corrections go to the open month.\n", closed.Month)
	})
}

func backUpCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use: "export", Short: "Write a full backup of the ledger, projects included", Example: "  reprise ledger export > ledger.jsonl", Args: cobra.NoArgs,
	}
	after := cmd.Flags().Uint64("after", 0, "write only what follows this `position`, to add to an earlier backup")
	return streaming(s, cmd, func(ctx context.Context, client *api.Client, w io.Writer) error {
		for lines := json.NewEncoder(w); ; {
			page, err := client.Transactions(ctx, *after)
			if err != nil || len(page) == 0 {
				return err
			}
			for _, t := range page {
				if err := lines.Encode(t); err != nil {
					return err
				}
				*after = t.Position
			}
		}
	})
}

type restoredLedger struct {
	Position uint64 `json:"position"`
	Added    int    `json:"added"`
}

// restoreBatch keeps a request within the service's limit.
const restoreBatch = 512 << 10

func restoreLedgerCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use: "import FILE", Short: "Restore a backup into an empty ledger, or finish doing so", Example: "  reprise ledger import ledger.jsonl", Args: cobra.ExactArgs(1),
	}
	return callingAtLength(s, cmd, func(ctx context.Context, client *api.Client, args []string) (done restoredLedger, err error) {
		file, err := os.Open(args[0])
		if err != nil {
			return done, err
		}
		defer file.Close()
		err = readBackup(file, func(batch []ledger.Stored) error {
			added, err := client.Restore(ctx, batch)
			done = restoredLedger{batch[len(batch)-1].Position, done.Added + added}
			return err
		})
		if err != nil {
			err = fmt.Errorf("%s: %w", args[0], err)
		}
		return done, err
	}, func(w io.Writer, done restoredLedger) {
		fmt.Fprintf(w, "Added %d transactions, up to position %d. `reprise ledger verify` checks them.\n", done.Added, done.Position)
	})
}

func readBackup(file io.Reader, take func([]ledger.Stored) error) error {
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, 1<<20)
	var batch []ledger.Stored
	for line, size := 1, 0; lines.Scan(); line++ {
		text := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(text) == 0 {
			continue
		}
		if size += len(text); size > restoreBatch && len(batch) > 0 {
			if err := take(batch); err != nil {
				return err
			}
			batch, size = nil, len(text)
		}
		var t ledger.Stored
		if json.Unmarshal(text, &t) != nil {
			return fmt.Errorf("line %d is cut short or damaged: use a whole file from `reprise ledger export`", line)
		}
		batch = append(batch, t)
	}
	if lines.Err() != nil || len(batch) == 0 {
		return lines.Err()
	}
	return take(batch)
}
