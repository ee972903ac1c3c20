package catalog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

const maxSiteFile = 1 << 20

var currencyCode = regexp.MustCompile(`^[A-Za-z]{3}$`)

// Load lays a site file over the built-in site. A fault is one line: FILE:LINE, the cause, the mend.
// The price lists go over those that the file names. With no path there is only the built-in site.
func Load(path string, priceLists ...string) (*Site, error) {
	if path == "" {
		site := Default()
		return site, site.loadPriceLists(priceLists)
	}
	data, err := readSiteFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the site file: %w; check the path in --site or REPRISE_SITE", err)
	}
	if len(data) > maxSiteFile {
		return nil, fmt.Errorf("%s is over %d MiB: check that it is the site file", path, maxSiteFile>>20)
	}
	site, err := parse(data, filepath.Dir(path), priceLists)
	if fault, placed := errors.AsType[lineError](err); placed {
		return nil, fmt.Errorf("%s:%d: %w", path, fault.line, fault.error)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return site, nil
}

func readSiteFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxSiteFile+1))
}

func parse(data []byte, folder string, priceLists []string) (*Site, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s: write YAML in UTF-8, indented with spaces, with brackets and quotes closed", strings.TrimPrefix(err.Error(), "yaml: "))
		}
		if content := document.Content[0]; content.Tag == "!!null" {
			continue
		} else if root != nil {
			return nil, errorAt(content, "a second document starts here: remove the --- above it")
		}
		root = document.Content[0]
	}
	site := Default()
	if root == nil {
		return site, site.loadPriceLists(priceLists)
	}
	return site, readValue("site file", root, func(n *yaml.Node) error { return site.read(n, folder, priceLists) })
}

func (s *Site) read(root *yaml.Node, folder string, priceLists []string) error {
	var priceFiles []string
	var sizes, partitions, prices, limits *yaml.Node
	var perUSD Money
	currency, standard := root, true
	err := section(fields{
		"version": scalar(new(string), func(version string) (string, error) {
			if version != "1" {
				return "", fmt.Errorf("this release reads version 1, not %.20q: upgrade Reprise, or write 1", version)
			}
			return version, nil
		}),
		"currency":            func(n *yaml.Node) error { currency = n; return scalar(&s.Currency, parseCurrency)(n) },
		"region":              text(&s.Region),
		"price_files":         list(&priceFiles),
		"per_usd":             amount(&perUSD),
		"standard_partitions": flag(&standard),
		"sizes":               later(&sizes),
		"partitions":          later(&partitions),
		"prices":              later(&prices),
		"limits":              later(&limits),
		"policy":              s.Policy.read,
		"charging":            s.Charging.read,
		"health":              s.Health.read,
		"notifications":       s.Notifications.read,
		"service":             s.Service.read,
	})(root)
	if err != nil {
		return err
	}
	if err := s.convertBuiltInPrices(perUSD); err != nil {
		return lineError{currency.Line, err}
	}
	s.PriceFiles = slices.Clone(priceFiles)
	for i, name := range priceFiles {
		if !filepath.IsAbs(name) {
			priceFiles[i] = filepath.Join(folder, name)
		}
	}
	loadLists := func(*yaml.Node) error { return s.loadPriceLists(append(priceFiles, priceLists...)) }
	s.partitions = nil
	for _, part := range []struct {
		key  string
		node *yaml.Node
		read reader
	}{{"sizes", sizes, s.readSizes}, {"prices", prices, s.readPrices}, {"price list", root, loadLists}, {"partitions", partitions, s.readPartitions}, {"limits", limits, s.readLimits}} {
		if part.node != nil {
			if err := readValue(part.key, part.node, part.read); err != nil {
				return err
			}
		}
	}
	if err := s.checkFloors(); err != nil {
		return err
	}
	if standard {
		s.addStandardPartitions()
	}
	switch {
	case len(s.partitions) > 0:
		return nil
	case standard:
		return errorAt(currency, "there are no prices in %s: add them under `prices`, or convert the built-in ones with `per_usd`", s.Currency)
	}
	return errors.New("there are no partitions: add some under `partitions`, or remove `standard_partitions`")
}

func parseCurrency(code string) (string, error) {
	if !currencyCode.MatchString(code) {
		return "", fmt.Errorf("%.20q is not a currency code: write three letters, such as GBP", code)
	}
	return strings.ToUpper(code), nil
}

func (p *Policy) read(n *yaml.Node) error {
	err := section(fields{
		"backoff_base":     duration(&p.BackoffBase, time.Millisecond),
		"backoff_cap":      duration(&p.BackoffCap, time.Millisecond),
		"cooldown":         duration(&p.Cooldown, 0),
		"max_wait":         duration(&p.MaxWait, time.Millisecond),
		"long_attempt":     duration(&p.LongAttempt, 0),
		"changeover":       duration(&p.Changeover, 0),
		"lost_work":        duration(&p.LostWork, 0),
		"notice_lead":      duration(&p.NoticeLead, 0),
		"stalled_attempts": whole(&p.StalledAttempts, 1),
		"max_attempts":     whole(&p.MaxAttempts, 0),
		"consent_percent":  whole(&p.ConsentPercent, 0),
	})(n)
	if err == nil && p.BackoffCap < p.BackoffBase {
		return fmt.Errorf("backoff_cap (%s) is below backoff_base (%s): raise the cap or lower the base", p.BackoffCap, p.BackoffBase)
	}
	return err
}

func (c *Charging) read(n *yaml.Node) error {
	return section(fields{
		"free_under":          duration(&c.FreeUnder, 0),
		"default_time_limit":  duration(&c.DefaultTimeLimit, time.Second),
		"job_subsidy_cap":     amount(&c.JobSubsidyCap),
		"project_subsidy_cap": amount(&c.ProjectSubsidyCap),
		"uplift_percent":      percent(&c.Uplift),
		"tax_percent":         percent(&c.Tax),
		"storage_price":       amount(&c.Storage),
		"require_project":     flag(&c.RequireProject),
	})(n)
}

func (s *Service) read(n *yaml.Node) error {
	return section(fields{
		"url":        text(&s.URL),
		"ca":         text(&s.CA),
		"store":      text(&s.Store),
		"nats":       text(&s.NATS),
		"partitions": list(&s.Partitions),
		"accounts":   list(&s.Accounts),
		"admins":     list(&s.Admins),
		"finance":    list(&s.Finance),
		"keep_jobs":  duration(&s.KeepJobs, 7*24*time.Hour),
		"portal":     s.Portal.read,
	})(n)
}
