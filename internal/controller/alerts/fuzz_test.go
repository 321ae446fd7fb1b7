package alerts

import (
	"encoding/json"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// FuzzNotification checks that any body leaves a spec that can be stored and published, with the
// other writers' reasons as they were.
func FuzzNotification(f *testing.F) {
	const one = `{"status":%q,"startsAt":%q,"labels":{"alertname":%q,"node":"n1","pci_bdf":"AF:00.0","pci_dev":"0x56C0"}}`
	for _, name := range []string{"Hot", "Maintenance", names.ReasonWedged, "a/b ~c", "温度"} {
		for _, start := range []string{"2020-01-01T00:00:00Z", "9999-12-31T23:59:59-23:00", "0000-01-01T00:00:00+01:00"} {
			firing := fmt.Sprintf(one, "firing", start, name)
			f.Add([]byte(`{"groupLabels":{"node":"n1"},"alerts":[` + firing + `]}`))
			f.Add([]byte("[" + firing + "," + fmt.Sprintf(one, "resolved", start, name) + "]"))
		}
	}
	for _, body := range []string{"", "null", "[null]", `{"alerts":[{}]}`, "[[[["} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		n, err := parse(body)
		if err != nil {
			return
		}
		byNode, _ := n.byNode(filter{}, minute(30))
		for _, alerts := range byNode {
			spec := newSpec()
			spec.TaintedDevices = map[string]v1alpha2.TaintedGpu{gpu: {Reasons: map[string]bool{"Maintenance": true, names.ReasonWedged: true}}}
			d := decide(spec, alerts, minute(30))
			if reasons := d.taints[gpu].Reasons; !reasons["Maintenance"] || !reasons[names.ReasonWedged] {
				t.Errorf("the reasons have become %v", reasons)
			}
			for _, r := range d.added {
				if _, listed := spec.AllocatableDevices[r.uid]; !listed || names.IsDrivers(r.name) || len(validation.IsQualifiedName(names.TaintKey(r.name))) > 0 {
					t.Errorf("%v was added", r)
				}
			}
			var stored []v1alpha2.GpuAlert
			data, err := json.Marshal(d.records)
			if err != nil || json.Unmarshal(data, &stored) != nil || !equality.Semantic.DeepEqual(stored, d.records) || len(stored) > v1alpha2.MaxAlerts {
				t.Errorf("%v cannot be stored: %v", d.records, err)
			}
		}
	})
}
