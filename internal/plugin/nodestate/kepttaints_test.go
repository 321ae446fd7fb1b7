package nodestate

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/health"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func TestOnlyAnothersRemovalOfTheReasonIsADismissal(t *testing.T) {
	type sight struct {
		object            types.UID
		version           string
		listed, unhealthy bool
	}
	for name, c := range map[string]struct {
		sights    []sight
		dismissed bool
	}{
		"an admin removes it":            {[]sight{{"a", "1", true, true}, {"a", "2", false, true}}, true},
		"it is not written yet":          {[]sight{{"a", "1", false, true}, {"a", "2", false, true}}, false},
		"the object is another":          {[]sight{{"a", "1", true, true}, {"b", "2", false, true}}, false},
		"the plugin removes it":          {[]sight{{"a", "1", true, true}, {"a", "1", true, false}, {"a", "2", false, true}}, false},
		"it does, and the watch is late": {[]sight{{"a", "1", true, true}, {"a", "1", true, false}, {"a", "1", true, true}, {"a", "2", false, true}}, false},
	} {
		var kept keptTaints
		dismissed := false
		for _, s := range c.sights {
			state, unhealthy := &v1alpha2.GpuAllocationState{ObjectMeta: metav1.ObjectMeta{UID: s.object, ResourceVersion: s.version}}, health.Reasons{}
			if s.listed {
				state.Spec.TaintedDevices = v1alpha2.TaintedDevices{"gpu": {Reasons: map[string]bool{names.ReasonVanished: true}}}
			}
			if s.unhealthy {
				unhealthy["gpu"] = map[string]string{names.ReasonVanished: ""}
			}
			dismissed = dismissed || len(kept.dismissed(state)) > 0
			kept = kept.next(state, unhealthy, nil)
		}
		if dismissed != c.dismissed {
			t.Errorf("%s: dismissed is %t", name, dismissed)
		}
	}
}

func TestKeptTaintsAreBoundedAndLeaveNoGPUUntainted(t *testing.T) {
	maintenance := v1alpha2.TaintedGpu{Reasons: map[string]bool{"Maintenance": true}}
	taints := v1alpha2.TaintedDevices{"many": {Reasons: map[string]bool{}}, "huge": {Reasons: map[string]bool{strings.Repeat("x", 1<<20): true}}, "plain": maintenance}
	for i := range 20000 {
		taints["many"].Reasons[fmt.Sprint("reason-", i)], taints[fmt.Sprint("absent-", i)] = true, maintenance
	}
	kept := bounded(taints, offer.Set{"many": {}, "huge": {}, "plain": {}})
	assert.Equal(t, maintenance, kept["plain"])
	data, err := json.Marshal(kept)
	if _, tainted := kept["huge"]; err != nil || !tainted || len(kept["many"].Reasons) == 0 || len(data) > 2*maxKeptBytes {
		t.Errorf("%d GPUs are kept in %d bytes, error %v", len(kept), len(data), err)
	}
}
