package alerts

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// rememberFor outlasts Alertmanager's retries, which by default end after five minutes. It is not
// for ever: an alert that timed out while Prometheus was away comes back with its old start.
const rememberFor = 10 * time.Minute

// reason is one key in the reasons of one GPU.
type reason struct{ uid, name string }

// decision is what a node's fields should become.
type decision struct {
	records        []v1alpha2.GpuAlert
	taints         map[string]v1alpha2.TaintedGpu
	added, removed []reason
	dropped        []error
}

// decide applies alerts to a node. It leaves spec as it is.
//
// A reason is ours if, and only if, a record of a firing alert names it.
func decide(spec v1alpha2.GpuAllocationStateSpec, alerts []alert, now time.Time) decision {
	// To remove a reason by hand is also the way to be rid of an alert whose resolve was lost.
	d := decision{taints: maps.Collect(maps.All(spec.TaintedDevices)), records: []v1alpha2.GpuAlert{}}
	for _, r := range spec.Alerts {
		if r.Resolved == nil && d.has(reason{r.UID, r.Name}) || r.Resolved != nil && now.Before(r.Resolved.ForgetAt.Time) {
			d.records = append(d.records, r)
		}
	}

	before := d.firing()
	for _, a := range alerts {
		device, listed := spec.AllocatableDevices[a.uid]
		var err error
		switch key := (reason{a.uid, a.name}); {
		// A GPU that has vanished can still have its alerts resolved.
		case !slices.Contains(before, key) && (!listed || device.ParentUID != ""):
			err = errors.New("the node has no such GPU")
		case !slices.Contains(before, key) && d.has(key) && a.firing():
			err = errors.New("someone else has set this reason")
		default:
			err = d.record(a, now)
		}
		if err != nil {
			d.dropped = append(d.dropped, fmt.Errorf("alert %q for %.64q: %w", a.name, a.uid, err))
		}
	}

	after := d.firing()
	for _, r := range after {
		if !slices.Contains(before, r) {
			d.taints, d.added = ledger.WithReason(d.taints, r.uid, r.name, true), append(d.added, r)
		}
	}
	for _, r := range before {
		if !slices.Contains(after, r) {
			d.taints, d.removed = ledger.WithReason(d.taints, r.uid, r.name, false), append(d.removed, r)
		}
	}
	return d
}

// record stores an alert, unless its record knows better.
func (d *decision) record(a alert, now time.Time) error {
	next := v1alpha2.GpuAlert{UID: a.uid, Name: a.name, Fingerprint: a.fingerprint, StartsAt: metav1.NewMicroTime(a.start)}
	if !a.firing() {
		next.Resolved = &v1alpha2.GpuAlertResolution{EndsAt: metav1.NewMicroTime(a.end), ForgetAt: metav1.NewMicroTime(now.Add(rememberFor))}
	}
	if i := slices.IndexFunc(d.records, func(r v1alpha2.GpuAlert) bool { return r.Fingerprint == a.fingerprint }); i >= 0 {
		if supersedes(next, d.records[i]) {
			d.records[i] = next
		}
		return nil
	}
	if len(d.records) >= v1alpha2.MaxAlerts {
		i := slices.IndexFunc(d.records, func(r v1alpha2.GpuAlert) bool { return r.Resolved != nil })
		if i < 0 {
			return fmt.Errorf("%d alerts are firing on the node already", len(d.records))
		}
		d.records = slices.Delete(d.records, i, i+1)
	}
	d.records = append(d.records, next)
	return nil
}

// supersedes orders two reports of one alert by their times alone, whichever came first.
func supersedes(next, stored v1alpha2.GpuAlert) bool {
	switch {
	case next.Resolved == nil && stored.Resolved == nil:
		return next.StartsAt.After(stored.StartsAt.Time)
	case next.Resolved == nil:
		return !ends(stored, next)
	case stored.Resolved == nil:
		return ends(next, stored)
	}
	return next.Resolved.EndsAt.After(stored.Resolved.EndsAt.Time)
}

// ends reports whether a resolve covers a firing. Their starts need not be equal: the replicas of
// Prometheus and of Alertmanager differ about when an alert began.
func ends(resolved, firing v1alpha2.GpuAlert) bool {
	return resolved.Resolved.EndsAt.After(firing.StartsAt.Time) || !firing.StartsAt.After(resolved.StartsAt.Time)
}

func (d *decision) firing() []reason {
	var reasons []reason
	for _, r := range d.records {
		if key := (reason{r.UID, r.Name}); r.Resolved == nil && !slices.Contains(reasons, key) {
			reasons = append(reasons, key)
		}
	}
	return reasons
}

func (d *decision) has(r reason) bool {
	_, found := d.taints[r.uid].Reasons[r.name]
	return found
}
