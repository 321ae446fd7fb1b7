package parameters

import (
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
)

func TestNamespacesAreServedInTurn(t *testing.T) {
	q := newFairQueue("", nil)
	defer q.ShutDown()
	for _, key := range []string{"many/1", "many/2", "many/3", "few/1", "other/1", "few/2"} {
		namespace, name, _ := strings.Cut(key, "/")
		q.Add(reconciler.Request(namespace, name))
	}
	var served []string
	for q.Len() > 0 {
		key, _ := q.Get()
		served = append(served, key.String())
	}
	assert.Equal(t, []string{"many/1", "few/1", "other/1", "many/2", "few/2", "many/3"}, served)
}
