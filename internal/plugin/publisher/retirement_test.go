package publisher

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestAnOfferGoesOnlyOnTheAnswerToItsLastQuestion(t *testing.T) {
	var state v1alpha2.GpuAllocationStateSpec
	now := clocktesting.NewFakeClock(time.Unix(1, 0))
	r := Retirement{
		After: time.Minute, Clock: now,
		Ask:   func(questions map[string]string) { state.RetiredOffers = questions },
		State: func() v1alpha2.GpuAllocationStateSpec { return state },
	}
	// In the second round, the offer has had a claim since the first answer.
	for range 2 {
		r.Note(nil)
		r.Note(sets.New("offer"))
		assert.Equal(t, []int{0, 0}, []int{len(r.Removable()), len(state.RetiredOffers)})
		now.Step(time.Minute)
		r.Note(sets.New("offer"))
		assert.Equal(t, 0, len(r.Removable()))
		state.UnclaimedOffers = state.RetiredOffers
		assert.Equal(t, sets.New("offer"), r.Removable())
	}
}
