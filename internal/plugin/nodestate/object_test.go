package nodestate

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestAClaimKeepsItsNameBeforeTheStateIsRead(t *testing.T) {
	for _, name := range []types.NamespacedName{{Namespace: "ml", Name: "claim"}, {}} {
		if got := new(Object).ClaimName("uid", name); got != name {
			t.Errorf("got %q, want %q", got, name)
		}
	}
}
