package reservation

import (
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestOnlyANewReservationSoonAfterAnotherOnItsNodeWaits(t *testing.T) {
	type claims = map[string]v1alpha2.AllocatedClaim
	var p pace
	first := time.Unix(1, 0)
	soon, one, two := first.Add(reserveEvery/3), claims{"a": {}}, claims{"a": {}, "b": {}}
	assert.Equal(t, 0, p.delay("node", first, nil, one))
	assert.Equal(t, 0, p.delay("node", soon, one, nil))
	assert.Equal(t, 0, p.delay("other", soon, one, two))
	assert.Equal(t, reserveEvery*2/3, p.delay("node", soon, one, two))
	assert.Equal(t, 0, p.delay("node", first.Add(reserveEvery), one, two))
}
