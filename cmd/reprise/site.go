package main

import "github.com/reprise/reprise/catalog"

// site returns the built-in site, under the site file if one is named.
func (s *settings) site() (*catalog.Site, error) {
	if s.siteFile == "" {
		return catalog.Default(), nil
	}
	return catalog.Load(s.siteFile)
}
