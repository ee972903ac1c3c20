package gateway

import "testing"

func TestTheOpenAPIDocumentHasEveryRoute(t *testing.T) {
	for pattern := range new(Gateway).routes() {
		if operations[pattern].summary == "" {
			t.Errorf("add %s to the operations in openapi.go", pattern)
		}
	}
	if _, err := document(); err != nil {
		t.Error(err)
	}
}
