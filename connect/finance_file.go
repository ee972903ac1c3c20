package connect

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/reprise/reprise/catalog"
	"github.com/reprise/reprise/charging/ledger"
	"github.com/reprise/reprise/charging/project"
)

// printFinance writes the format that infra/slurm/job_submit.lua reads: a kind, a name and key=value
// fields on each line, with tabs between. Amounts are in millionths, and each item of a list ends in a comma.
func (c *Config) printFinance(w io.Writer, books *ledger.Books, queue *financeQueue) {
	site, bit := c.Site, map[bool]int{true: 1}
	fmt.Fprintf(w, "reprise-finance\t1\nsite\tthis\tcurrency=%s\tuid=%d\tobserve=%d\trequire_project=%d\n",
		site.Currency, os.Geteuid(), bit[c.Scope.Observe], bit[site.Charging.RequireProject])
	for _, p := range site.Partitions() {
		fmt.Fprintf(w, "partition\t%s\thourly=%d\tcpus=%d\tgpus=%d\tone_node=%d\tminutes=%d\n", p.Name, site.Price(p, c.Now()).Hourly,
			p.Size.VCPUs, p.Size.GPUs, bit[p.Size.OneNode], minutes(cmp.Or(p.MaxTime, site.Charging.DefaultTimeLimit)))
	}
	used := map[string]map[string]catalog.Money{} // by project, where members have a limit
	for name, p := range books.Projects {
		fmt.Fprintf(w, "project\t%s\t", name)
		if books.Budgeted(name) {
			until := queue.lull(queue.claims[name])
			amounts, free := unbooked(books, name, queue.claims[name], until), books.Tally(name, site.Currency).Free()
			for _, amount := range amounts {
				free -= amount
			}
			fmt.Fprintf(w, "free=%d\tfrom=%d", free, until-admitting)
			if printRestrictions(w, p); p.MemberLimit > 0 {
				used[name] = amounts
			}
		}
		fmt.Fprintln(w)
	}
	for scope, tally := range books.Tallies {
		if members := used[scope.Project]; members != nil && scope.Member != "" && scope.Currency == site.Currency {
			members[scope.Member] += tally.Committed()
		}
	}
	plain := func(name string) bool { return !strings.ContainsFunc(name, unicode.IsControl) }
	for name, members := range used {
		for member, amount := range members {
			if plain(member) {
				fmt.Fprintf(w, "member\t%s\t%s\tused=%d\n", name, member, amount)
			}
		}
	}
	for uid, name := range queue.users {
		if plain(name) {
			fmt.Fprintf(w, "user\t%d\tname=%s\n", uid, name)
		}
	}
	fmt.Fprintln(w, "end")
}

func printRestrictions(w io.Writer, p project.Project) {
	field := func(applies bool, key string, value any) {
		if applies {
			fmt.Fprintf(w, "\t%s=%v", key, value)
		}
	}
	field(len(p.Members) > 0, "members", strings.Join(slices.Concat(p.Members, p.Admins), ",")+",")
	field(len(p.Partitions) > 0, "partitions", strings.Join(p.Partitions, ",")+",")
	field(p.MaxNodes > 0, "max_nodes", p.MaxNodes)
	field(p.MaxTime > 0, "max_minutes", minutes(p.MaxTime))
	field(p.MemberLimit > 0, "member_limit", int64(p.MemberLimit))
	field(!p.Start.IsZero(), "start", p.Start.Unix())
	field(!p.End.IsZero(), "expires", p.Expires().Unix())
}

// minutes rounds up, as Slurm does.
func minutes(d catalog.Duration) int64 {
	return int64((time.Duration(d) + time.Minute - 1) / time.Minute)
}
