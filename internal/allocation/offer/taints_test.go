package offer_test

import (
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

func unhealthy(reason string) offer.View {
	return offer.View{Features: allFeatures, Unhealthy: map[string]map[string]string{firstUID: {reason: "details"}}}
}

func TestOnlyADeadGPUEvicts(t *testing.T) {
	set := machine{gpus: flex}.build(t)
	for reason, effect := range map[string]string{
		names.ReasonWedged: "NoExecute", names.ReasonSurvivability: "NoExecute", names.ReasonVanished: "NoExecute",
		names.ReasonUnbound: "NoSchedule", names.ReasonCritical: "NoSchedule", names.ReasonOverheated: "NoSchedule",
		names.ReasonPCIeErrors: "NoSchedule", names.ReasonXpumd: "NoSchedule",
	} {
		view := unhealthy(reason)
		for _, effect := range []string{effect, "None", "NoExecute", "NoSchedule"} {
			if view.Effects != nil {
				view.Effects[reason] = resourceapi.DeviceTaintEffect(effect)
			}
			want := strings.ReplaceAll("03.0@ 03.0-shared@ 03.0-vf16@ 03.0-vf15@ 03.0-admin@ monitor", "@", "/"+reason+":"+effect)
			if got := published(set, view); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			view.Effects = map[string]resourceapi.DeviceTaintEffect{}
		}
	}
	if got := published(set, unhealthy(names.ReasonVFsFailing)); got != "03.0 03.0-shared 03.0-vf16/HardwareVFsFailing:NoSchedule 03.0-vf15/HardwareVFsFailing:NoSchedule 03.0-admin monitor" {
		t.Errorf("failing VFs give %s", got)
	}
}

func TestHealth(t *testing.T) {
	for name, test := range map[string]struct {
		machine
		view offer.View
		want string
	}{
		"is good by default":           {machine{gpus: flex}, offer.View{}, "Healthy "},
		"names the reason":             {machine{gpus: flex}, unhealthy(names.ReasonOverheated), "Unhealthy HardwareOverheated: details"},
		"of a VF follows its parent":   {machine{gpus: divided}, unhealthy(names.ReasonWedged), "Unhealthy HardwareWedged: details"},
		"is not spoilt by failing VFs": {machine{gpus: flex}, unhealthy(names.ReasonVFsFailing), "Healthy "},
		"is unknown while a VM has it": {machine{gpus: flex}, offer.View{Unexamined: sets.New(firstUID)}, "Unknown "},
	} {
		t.Run(name, func(t *testing.T) {
			set := test.build(t)
			health, message := test.view.Health(set[set.UIDs()[len(set)-1]])
			test.view.Features = allFeatures
			if attribute := *set.Slices(test.view)[0].Devices[0].Attributes[names.AttrHealth].StringValue; health+" "+message != test.want || attribute != health {
				t.Errorf("got %s %s, and the attribute is %s", health, message, attribute)
			}
		})
	}
}
