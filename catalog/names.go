package catalog

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

var separators = strings.NewReplacer("_", "", " ", "")

// fold makes one spelling of Standard_F2s_v2, F2s v2 and F2Sv2.
func fold(name string) string {
	return strings.TrimPrefix(separators.Replace(strings.ToLower(name)), "standard")
}

// nearest picks the known name that takes the fewest edits to reach.
func nearest(name string, known []string) string {
	const longest = 100 // bounds the work on a wild name
	name = strings.ToLower(name[:min(len(name), longest)])
	return slices.MinFunc(known, func(a, b string) int {
		return levenshtein.ComputeDistance(name, strings.ToLower(a)) - levenshtein.ComputeDistance(name, strings.ToLower(b))
	})
}
