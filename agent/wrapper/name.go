package wrapper

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/reprise/reprise/checkpoint"
	"github.com/reprise/reprise/checkpoint/store"
)

// defaultName names one step of one job, from nothing that the service says:
// job-ID.SCOPE.FOLDER.COMMAND, of which the last three are digests.
//
// A later attempt may run a step in another folder (mktemp -d) or with other arguments (--resume).
// It takes over the unfinished step that differs in just one of the two, if there is exactly one.
func (r *run) defaultName(ctx context.Context, in store.Store, owner checkpoint.Owner) (string, error) {
	folder, _ := os.Getwd() // without one, the command still tells steps apart
	scope := []string{fmt.Sprint(os.Getuid()), r.Job.Cluster, r.Job.SubmitDir}
	if r.Part.Count > 0 { // each node may have a folder and arguments of its own
		return "job-" + r.Job.ID + "." + digest(append(scope, r.Files.Ready, filepath.Base(r.Command[0]))), nil
	}
	prefix := "job-" + r.Job.ID + "." + digest(append(append(scope, fmt.Sprint(r.Job.Task)), r.Files.Patterns...)) + "."
	where, what := digest(portable(folder)), digest(portable(r.Command...))
	name := prefix + where + "." + what
	if r.Job.Attempt == 1 {
		return name, nil
	}
	steps, err := checkpoint.Find(ctx, in, prefix)
	if err != nil {
		return "", err
	}
	var near, others []string
	for _, step := range steps {
		if step.Name == name {
			return name, nil
		}
		claim, err := step.LastClaim(ctx)
		if err != nil {
			return "", err
		}
		if claim.Finished || claim.MadeBy(owner) || !claim.SameSubmission(owner) {
			continue
		}
		if others = append(others, step.Name); strings.HasPrefix(step.Name, prefix+where) || strings.HasSuffix(step.Name, what) {
			near = append(near, step.Name)
		}
	}
	if len(near) == 1 {
		return near[0], nil
	}
	if len(others) > 0 {
		r.say("an earlier attempt saved %s from another folder or command; if that was this step, give it a --name", others[0])
	}
	return name, nil
}

// portable replaces the node's scratch folder, which may differ between attempts.
func portable(words ...string) []string {
	scratch := filepath.Clean(os.TempDir())
	replaced := make([]string, len(words))
	for i, word := range words {
		replaced[i] = strings.ReplaceAll(word, scratch, "$TMPDIR")
	}
	return replaced
}

func digest(words []string) string {
	return fmt.Sprintf("%010x", xxh3.HashString(strings.Join(words, "\x00"))>>24)
}
