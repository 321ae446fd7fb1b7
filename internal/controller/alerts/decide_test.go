package alerts

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	gpu = "0000:af:00.0-0x56c0"
	vf  = "0000:af:00.1-0x56c0"
)

func minute(n int) time.Time { return time.Date(2026, 1, 1, 0, n, 0, 0, time.UTC) }

func tainted(reasons ...string) map[string]v1alpha2.TaintedGpu {
	entry := v1alpha2.TaintedGpu{Reasons: map[string]bool{}}
	for _, name := range reasons {
		entry.Reasons[name] = true
	}
	return map[string]v1alpha2.TaintedGpu{gpu: entry}
}

func newSpec() v1alpha2.GpuAllocationStateSpec {
	return v1alpha2.GpuAllocationStateSpec{AllocatableDevices: map[string]v1alpha2.AllocatableGpu{gpu: {UID: gpu}, vf: {UID: vf, ParentUID: gpu}}}
}

// world is a node, and the steps below are what happens to it.
type world struct {
	t    *testing.T
	spec v1alpha2.GpuAllocationStateSpec
	now  time.Time
}

type step func(*world)

func deliver(alerts ...alert) step {
	return func(w *world) {
		original := w.spec.DeepCopy()
		d := decide(w.spec, alerts, w.now)
		if diff := cmp.Diff(*original, w.spec); diff != "" {
			w.t.Errorf("decide changed its input:\n%s", diff)
		}
		w.spec.Alerts, w.spec.TaintedDevices = d.records, d.taints
	}
}

func hot(labels string, start int) alert {
	return alert{uid: gpu, name: "Hot", fingerprint: labels, start: minute(start)}
}

func (a alert) until(end int) alert {
	a.end = minute(end)
	return a
}

func fire(labels string, start int) step         { return deliver(hot(labels, start)) }
func resolve(labels string, start, end int) step { return deliver(hot(labels, start).until(end)) }
func byHand(taints map[string]v1alpha2.TaintedGpu) step {
	return func(w *world) { w.spec.TaintedDevices = taints }
}
func vanish(w *world) { w.spec.AllocatableDevices = nil }
func linger(w *world) { w.now = w.now.Add(rememberFor) }

func play(t *testing.T, steps ...step) v1alpha2.GpuAllocationStateSpec {
	w := &world{t: t, spec: newSpec(), now: minute(30)}
	for _, step := range steps {
		step(w)
	}
	return w.spec
}

func TestDecide(t *testing.T) {
	for name, test := range map[string]struct {
		steps []step
		want  map[string]v1alpha2.TaintedGpu
	}{
		"firing taints":                                   {[]step{fire("a", 1)}, tainted("Hot")},
		"the entry goes with its last reason":             {[]step{fire("a", 1), fire("a", 1), resolve("a", 1, 2)}, nil},
		"other reasons stay":                              {[]step{byHand(tainted("HardwareWedged")), fire("a", 1), resolve("a", 1, 2)}, tainted("HardwareWedged")},
		"a late firing does not undo its resolve":         {[]step{resolve("a", 1, 2), fire("a", 1)}, nil},
		"a late resolve does not end a newer firing":      {[]step{fire("a", 3), resolve("a", 1, 2)}, tainted("Hot")},
		"an alert can fire the moment it has ended":       {[]step{resolve("a", 1, 2), fire("a", 2), resolve("a", 1, 2)}, tainted("Hot")},
		"an alert can end the moment it has fired":        {[]step{fire("a", 1), resolve("a", 1, 1), fire("a", 1)}, nil},
		"replicas may differ about the start":             {[]step{fire("a", 2), resolve("a", 1, 5)}, nil},
		"an alert that timed out can return":              {[]step{resolve("a", 1, 2), linger, fire("a", 1)}, tainted("Hot")},
		"a firing alert is never forgotten":               {[]step{fire("a", 1), linger, resolve("a", 1, 2)}, nil},
		"one of two alerts keeps the reason":              {[]step{fire("a", 1), fire("b", 1), resolve("a", 1, 2)}, tainted("Hot")},
		"the second of two alerts removes it":             {[]step{fire("a", 1), fire("b", 1), resolve("a", 1, 2), resolve("b", 1, 2)}, nil},
		"one alert takes over from another":               {[]step{fire("a", 1), deliver(hot("a", 1).until(2), hot("b", 2))}, tainted("Hot")},
		"an admin's reason of the same name stays":        {[]step{byHand(tainted("Hot")), fire("a", 1), resolve("a", 1, 2)}, tainted("Hot")},
		"so does one that was set after a resolve":        {[]step{fire("a", 1), resolve("a", 1, 2), byHand(tainted("Hot")), resolve("a", 1, 3)}, tainted("Hot")},
		"an admin's entry with no reason stays":           {[]step{byHand(tainted()), fire("a", 1), resolve("a", 1, 2)}, tainted("Tainted")},
		"a repeat restores a reason removed by hand":      {[]step{fire("a", 1), byHand(nil), fire("a", 1)}, tainted("Hot")},
		"removing by hand ends an alert with no resolve":  {[]step{fire("a", 1), byHand(nil), fire("b", 2), resolve("b", 2, 3)}, nil},
		"an unknown GPU is not tainted":                   {[]step{vanish, fire("a", 1)}, nil},
		"a VF is not tainted":                             {[]step{deliver(alert{uid: vf, name: "Hot", start: minute(1)})}, nil},
		"the alert of a GPU that has gone still resolves": {[]step{fire("a", 1), vanish, resolve("a", 1, 2)}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, play(t, test.steps...).TaintedDevices, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestOrderAndRepeatsDoNotMatter(t *testing.T) {
	history := []step{fire("a", 1), fire("b", 2), resolve("a", 1, 3), resolve("b", 2, 4), fire("a", 5), resolve("a", 5, 6), fire("b", 7)}
	random := rand.New(rand.NewPCG(1, 2))
	for length := range len(history) + 1 {
		want := play(t, history[:length]...).TaintedDevices
		for range 100 {
			steps := slices.Repeat(history[:length], 2)
			random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
			if diff := cmp.Diff(want, play(t, steps...).TaintedDevices); diff != "" {
				t.Fatalf("the first %d deliveries, shuffled (-want +got):\n%s", length, diff)
			}
		}
	}
}

func TestRecordsAreBounded(t *testing.T) {
	var flood []alert
	for i := range v1alpha2.MaxAlerts + 1 {
		flood = append(flood, hot(fmt.Sprint(i), 1))
	}
	late := deliver(alert{uid: gpu, name: "Late", fingerprint: "late", start: minute(1)})
	for name, test := range map[string]struct {
		steps []step
		want  map[string]v1alpha2.TaintedGpu
	}{
		"firing alerts keep their place": {[]step{deliver(flood...), late}, tainted("Hot")},
		"resolved alerts make room":      {[]step{deliver(flood...), resolve("7", 1, 2), late}, tainted("Hot", "Late")},
	} {
		spec := play(t, test.steps...)
		if len(spec.Alerts) != v1alpha2.MaxAlerts || !cmp.Equal(test.want, spec.TaintedDevices) {
			t.Errorf("%s: %d records, taints %v", name, len(spec.Alerts), spec.TaintedDevices)
		}
	}
}
