package offer_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

func TestMemoryEnforced(t *testing.T) {
	for name, test := range map[string]struct {
		machine
		want string
	}{
		"never a share":                      {machine{gpus: flex}, "03.0 03.0-vf15 03.0-vf16"},
		"nothing without memory of its own":  {machine{gpus: []sim.GPU{{Preset: "igpu"}}}, ""},
		"nothing where the size is a secret": {machine{gpus: flex, noSize: true}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var enforced []string
			for _, device := range test.build(t).Slices(offer.View{Features: allFeatures})[0].Devices {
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
