package reservation

import (
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestANodeWaitsOnlySoonAfterItsOwnLastReservation(t *testing.T) {
	var p pace
	first := time.Unix(1, 0)
	soon := first.Add(reserveEvery / 3)
	assert.Equal(t, 0, p.delay("node", first))
	p.noteWritten("node", first)
	assert.Equal(t, 0, p.delay("other", soon))
	assert.Equal(t, reserveEvery*2/3, p.delay("node", soon))
	assert.Equal(t, 0, p.delay("node", first.Add(reserveEvery)))
}

func TestAReleaseIsNoNewReservation(t *testing.T) {
	type claims = map[string]v1alpha2.AllocatedClaim
	assert.Equal(t, false, addsAny(claims{"a": {}, "b": {}}, claims{"a": {}}))
	assert.Equal(t, true, addsAny(claims{"a": {}}, claims{"b": {}}))
}
