package inventory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/uevent"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/async"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	// settleTime gathers the uevents of one change, such as a bind, into one scan.
	settleTime = 200 * time.Millisecond
	// Where scans are slow, uevents wait longer, so that a stream of them does not keep the plugin scanning.
	restPerScanTime = 4
	longestSettle   = 3 * time.Second
)

// Retirement says which retired offers may go, of those that are without a claim.
type Retirement interface {
	Note(unclaimed sets.Set[string])
	Removable() sets.Set[string]
}

// ScanConfig says when the machine is scanned, and what is done then.
type ScanConfig struct {
	// Uevents may be nil, which leaves only the scan after each Interval.
	Uevents    func(context.Context) (<-chan uevent.Event, error)
	Interval   time.Duration
	Retirement Retirement
	// ReleaseAbandoned is called before each scan, which can then withdraw those claims' offers.
	ReleaseAbandoned func(context.Context)
}

// scanner is the state of the goroutine that scans.
type scanner struct {
	*Inventory
	ScanConfig
	uevents <-chan uevent.Event
	// announced holds the findings that have had their Event.
	announced []v1alpha2.Finding
	// dismissed holds the dismissals that a scan has seen.
	dismissed sets.Set[string]
	scanTime  time.Duration
}

// Scan returns after the first scan, which covers what happened before uevents were listened to, and goes on
// in the background. A scan can hang on an unhealthy GPU, so shutdown waits for none. The findings that an
// earlier plugin has announced get no second Event.
func (i *Inventory) Scan(ctx context.Context, config ScanConfig, announced []v1alpha2.Finding) error {
	s := &scanner{Inventory: i, ScanConfig: config, announced: announced}
	if s.Uevents != nil {
		var err error
		if s.uevents, err = s.Uevents(ctx); err != nil {
			klog.FromContext(ctx).Error(err, "Going without uevents", "rescanInterval", s.Interval)
		}
	}
	s.GPUs.SetFeatures(s.status.Get().Features)
	s.GPUs.SetRules(s.rules.current())
	var examined func()
	if err := async.UntilDone(ctx, func() error { examined = s.scan(ctx); return nil }); err != nil {
		return err
	}
	// An unhealthy GPU must not be offered for a moment, nor one that hangs hold up the others.
	limited, cancel := context.WithTimeout(ctx, hang.Limit)
	defer cancel()
	_ = async.UntilDone(limited, func() error { examined(); return nil })
	go func() {
		for s.rest(ctx); ctx.Err() == nil; s.rest(ctx) {
			s.scan(ctx)
		}
	}()
	return nil
}

// scan leaves the GPUs' examinations running. Its result waits for them.
func (s *scanner) scan(ctx context.Context) (examined func()) {
	began := s.Clock.Now()
	s.Retirement.Note(s.GPUs.Report().Unclaimed)
	removable := s.Retirement.Removable()
	s.ReleaseAbandoned(ctx)
	if err := s.GPUs.Rescan(removable); err != nil {
		klog.FromContext(ctx).Error(err, "Scanning the machine failed")
	}
	report := s.GPUs.Report()
	s.Retirement.Note(report.Unclaimed)
	examined = s.health.check(ctx, report)

	for uid, cause := range report.Forgotten {
		s.Event(corev1.EventTypeNormal, reasonForgotten, fmt.Sprintf("GPU %s is no longer listed: %s", uid, cause))
	}
	for _, finding := range report.Findings {
		if !slices.Contains(s.announced, finding) {
			s.Event(severity(finding), finding.Reason, fmt.Sprintf("GPU %s: %s. Cure: %s.", finding.PCIAddress, finding.Cause, finding.Cure))
		}
	}
	s.announced, s.scanTime = report.Findings, s.Clock.Since(began)
	s.dismissed = report.Dismissed
	return examined
}

// rest returns when the next scan is due.
func (s *scanner) rest(ctx context.Context) {
	due := s.Clock.NewTimer(s.Interval)
	defer due.Stop()
	var settled <-chan time.Time
	var failing map[string]string
	for {
		report := s.GPUs.Report()
		if len(report.FailingGPUs) > 0 && !maps.Equal(report.FailingGPUs, failing) {
			failing = report.FailingGPUs
			s.health.check(ctx, report)
		}
		if !s.dismissed.IsSuperset(report.Dismissed) {
			return
		}
		select {
		case <-report.Outdated:
		case event, open := <-s.uevents:
			if !open {
				s.uevents = nil
				break
			}
			s.health.Announce(event)
			if settled == nil && matters(event) {
				settled = s.Clock.After(min(max(settleTime, restPerScanTime*s.scanTime), longestSettle))
			}
		case <-s.rules.changed:
			s.GPUs.SetRules(s.rules.current())
			return
		case <-settled:
			return
		case <-due.C():
			return
		case <-ctx.Done():
			return
		}
	}
}

// matters leaves out other subsystems, and changes such as a display being plugged in.
func matters(event uevent.Event) bool {
	return event == uevent.Event{} || event.Address() != "" && (event.Wedged || event.Action != "change")
}

func severity(finding v1alpha2.Finding) string {
	if offer.IsHarmless(finding) {
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}
