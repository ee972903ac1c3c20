package submit

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Shelf is a folder of one user's templates and latest submissions. Only they can read it.
type Shelf string

const (
	version = 1
	suffix  = ".json"
	// The history is bounded by both of these, since home folders have quotas.
	historyLength = 500
	historyBytes  = 16 << 20
)

type stored struct {
	Version int `json:"version"`
	Submission
}

// Own returns the shelf of the user who runs this process.
func Own() (Shelf, error) {
	config, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("there is nowhere to keep templates (%w): set HOME", err)
	}
	return Shelf(filepath.Join(config, "reprise")), nil
}

// It is compiled on demand, since it takes megabytes and every job starts this program.
var templateName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\pL\pN][\pL\pN_.-]{0,63}$`) })

func (s Shelf) template(name string) (string, error) {
	if !templateName().MatchString(name) {
		return "", fmt.Errorf("%.70q cannot name a template: use up to 64 letters, digits and _ . -", name)
	}
	return filepath.Join(string(s), "templates", name+suffix), nil
}

// Save keeps a submission under a name. It replaces another only if told to.
func (s Shelf) Save(name string, submission Submission, replace bool) error {
	path, err := s.template(name)
	if err != nil {
		return err
	}
	if _, err := os.Stat(path); err == nil && !replace {
		return fmt.Errorf("there is a template %s already: choose another name, or give --replace", name)
	}
	return write(path, submission)
}

// Template reads the submission that was saved under a name.
func (s Shelf) Template(name string) (Submission, error) {
	path, err := s.template(name)
	if err != nil {
		return Submission{}, err
	}
	submission, err := read(path)
	return submission, unknown(name, err)
}

// Remove forgets a template.
func (s Shelf) Remove(name string) error {
	path, err := s.template(name)
	if err != nil {
		return err
	}
	return unknown(name, os.Remove(path))
}

func unknown(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("you have no template %s: `reprise template list` shows yours", name)
	}
	return err
}

// Names lists the templates in order.
func (s Shelf) Names() ([]string, error) {
	names, err := s.files("templates")
	for i := range names {
		names[i] = strings.TrimSuffix(names[i], suffix)
	}
	return names, err
}

func (s Shelf) files(folder string) (names []string, err error) {
	entries, err := os.ReadDir(filepath.Join(string(s), folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), suffix) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Record adds a submission to the history, and drops the oldest.
func (s Shelf) Record(submission Submission) error {
	folder := filepath.Join(string(s), "history")
	name := fmt.Sprintf("%s-%d-%s%s", submission.At.UTC().Format("20060102T150405.000000000"), os.Getpid(), submission.Job, suffix)
	if err := write(filepath.Join(folder, name), submission); err != nil {
		return err
	}
	names, err := s.files("history")
	slices.Reverse(names)
	var size int64
	for age, name := range names {
		path := filepath.Join(folder, name)
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
		if age >= historyLength || size > historyBytes {
			_ = os.Remove(path) // another submission may be doing the same
		}
	}
	return err
}

// Latest finds the newest submission in the history that became the job or, with no id, the newest of all.
func (s Shelf) Latest(job string) (_ Submission, found bool, err error) {
	names, err := s.files("history")
	for _, name := range slices.Backward(names) {
		if job == "" || strings.HasSuffix(name, "-"+job+suffix) {
			submission, err := read(filepath.Join(string(s), "history", name))
			return submission, err == nil, err
		}
	}
	return Submission{}, false, err
}

func write(path string, submission Submission) error {
	text, err := json.Marshal(stored{version, submission})
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(text)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func read(path string) (Submission, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Submission{}, err
	}
	var s stored
	if err = json.Unmarshal(text, &s); s.Version > version {
		return Submission{}, fmt.Errorf("%s is from a later release: upgrade Reprise", path)
	} else if err != nil {
		return Submission{}, fmt.Errorf("%s is damaged (%w): remove it, and save the template again", path, err)
	}
	return s.Submission, nil
}
