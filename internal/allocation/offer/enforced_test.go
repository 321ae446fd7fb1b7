package offer_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

func TestMemoryEnforced(t *testing.T) {
	for name, test := range map[string]struct {
		machine
		limited, want string
	}{
		"a share only with a cgroup limit":   {machine{gpus: flex}, "0000:04:00.0", "03.0 03.0-vf16"},
		"with one, all but the monitor":      {machine{gpus: flex}, "0000:03:00.0", "03.0 03.0-shared 03.0-vf16"},
		"nothing without memory of its own":  {machine{gpus: []sim.GPU{{Preset: "igpu"}}}, "0000:00:02.0", ""},
		"nothing where the size is a secret": {machine{gpus: flex, noSize: true}, "0000:03:00.0", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var enforced []string
			for _, device := range test.build(t).Slices(offer.View{Features: allFeatures, Limited: sets.New(test.limited)})[0].Devices {
				if *device.Attributes[names.AttrMemoryEnforced].BoolValue {
					enforced = append(enforced, short(device.Name))
				}
			}
			if slices.Sort(enforced); strings.Join(enforced, " ") != test.want {
				t.Errorf("Got %q, want %q", enforced, test.want)
			}
		})
	}
}
