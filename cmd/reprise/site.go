package main

import "github.com/reprise/reprise/catalog"

// site returns the built-in site, under the site file and any price lists that are named.
func (s *settings) site() (*catalog.Site, error) { return catalog.Load(s.siteFile, s.prices...) }
