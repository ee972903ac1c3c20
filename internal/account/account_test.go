package account

import (
	"slices"
	"testing"
)

func TestLookup(t *testing.T) {
	if root := Lookup(0); root.Name != "root" || !slices.Contains(root.Groups, 0) {
		t.Errorf("root is %+v", root)
	}
	if unknown := Lookup(2000000001); unknown.Name != "2000000001" || unknown.Groups != nil {
		t.Errorf("an unknown user is %+v", unknown)
	}
}
