package slurm

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The hook writes a file under the first suffix and renames it to the second.
const (
	unfinishedSuffix = ".new"
	endingSuffix     = ".end"
	unreadableSuffix = ".unreadable"
)

// hookSpool returns the folder that the job-completion hook writes to, or
// nothing if slurmctld does not run that hook.
func hookSpool(conf settings) string {
	if !conf.has("JobCompType", "script") {
		return ""
	}
	hook := conf.get("JobCompLoc")
	script, err := os.ReadFile(hook)
	if err != nil || !bytes.Contains(script, []byte("# Reprise job-completion hook")) {
		return ""
	}
	if spool, err := filepath.EvalSymlinks(filepath.Join(filepath.Dir(hook), "spool")); err == nil {
		return spool
	}
	return DefaultSpool
}

// spoolFolder fails if users could forge endings, and so charges.
func (c *Cluster) spoolFolder() (fs.FileInfo, error) {
	info, err := os.Stat(c.config.Spool)
	if err == nil && info.Mode().Perm()&0o022 != 0 {
		err = fmt.Errorf("others can write to the spool, so it is not read: chmod go-w %s", c.config.Spool)
	}
	return info, err
}

// drainSpool removes each ending once it has been taken.
func (c *Cluster) drainSpool(offer func([]endingRow) error) error {
	const filesPerOffer = 1000
	if _, err := c.spoolFolder(); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	c.watchSpool()                             // it may be new
	entries, err := os.ReadDir(c.config.Spool) // names start with the end time
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool {
		return !entry.Type().IsRegular() || filepath.Ext(entry.Name()) != endingSuffix
	})
	var faults error
	for batch := range slices.Chunk(entries, filesPerOffer) {
		var rows []endingRow
		var paths []string
		for _, entry := range batch {
			path := filepath.Join(c.config.Spool, entry.Name())
			record, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			if row, ok := parseRecord(string(record)); ok {
				rows, paths = append(rows, row), append(paths, path)
				continue
			}
			faults = errors.Join(fmt.Errorf("%s is damaged or from a later Reprise, and is set aside", path), os.Rename(path, path+unreadableSuffix))
		}
		if err := offer(rows); err != nil {
			return err
		}
		for _, path := range paths {
			if err := os.Remove(path); err != nil {
				return err
			}
		}
	}
	return faults
}

// parseRecord reads what infra/slurm/job-completion writes: fields that each end in a NUL.
func parseRecord(record string) (endingRow, bool) {
	var r endingRow
	var version, arrayID, taskID, batch string
	for _, field := range []*string{
		&version, &r.id, &arrayID, &taskID, &r.state, &r.name, &r.user, &r.uid, &r.gid, &r.account,
		&batch, &r.partition, &r.nodes, &r.cpus, &r.limit, &r.submit, &r.start, &r.end,
	} {
		var ok bool
		if *field, record, ok = strings.Cut(record, "\x00"); !ok {
			return r, false
		}
	}
	if number(arrayID) != 0 {
		r.id = arrayID + "_" + taskID // matches no job if it stands for all the tasks yet to start
	}
	r.batch = batch == "yes"
	return r, version == "1"
}
