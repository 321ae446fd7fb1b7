package assert_test

import (
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

// recorder counts failures in place of reporting them.
type recorder struct {
	testing.TB
	failures int
}

func (r *recorder) Errorf(string, ...any) { r.failures++ }

func TestEqualTellsNilFromEmptyUnlessToldNotTo(t *testing.T) {
	strict, lenient := &recorder{TB: t}, &recorder{TB: t}
	assert.Equal(strict, nil, []int{})
	assert.Equal(lenient, nil, []int{}, cmpopts.EquateEmpty())
	if strict.failures != 1 || lenient.failures != 0 {
		t.Errorf("got %d failures without the option and %d with it, want 1 and 0", strict.failures, lenient.failures)
	}
}
