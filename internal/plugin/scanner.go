package plugin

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
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	// settleTime gathers the uevents of one change, such as a bind, into one scan.
	settleTime = 200 * time.Millisecond
	// Where scans are slow, uevents wait longer, so that a stream of them does not keep the plugin scanning.
	restPerScanTime = 4
	longestSettle   = 3 * time.Second
)

// scanner follows the machine, its health and the settings.
type scanner struct {
	*environment
	settings   *settingsWatch
	health     *healthWatch
	uevents    <-chan uevent.Event
	retirement retirement
	sweep      sweep
	// announced holds the findings that have had their Event.
	announced []v1alpha2.Finding
	// dismissed holds the dismissals that a scan has seen.
	dismissed sets.Set[string]
	scanTime  time.Duration
}

// newScanner takes over the findings of the plugin that ran before, so that a restart repeats no Event.
func newScanner(ctx context.Context, env *environment, settings *settingsWatch, health *healthWatch) *scanner {
	current, _ := env.read()
	s := &scanner{environment: env, settings: settings, health: health, retirement: retirement{}, announced: current.state.Spec.Findings}
	if env.Uevents != nil {
		var err error
		if s.uevents, err = env.Uevents(ctx); err != nil {
			klog.FromContext(ctx).Error(err, "Going without uevents", "rescanInterval", env.RescanInterval)
		}
	}
	return s
}

// start returns after the first scan, which covers what happened before uevents were listened to.
// A scan can hang on a sick GPU, so shutdown waits for none.
func (s *scanner) start(ctx context.Context) error {
	current, _ := s.read()
	s.gpus.SetFeatures(current.cluster.features)
	s.gpus.SetRules(s.settings.current())
	var examined func()
	if err := untilDone(ctx, func() error { examined = s.scan(ctx); return nil }); err != nil {
		return err
	}
	// A sick GPU must not be offered for a moment, nor one that hangs hold up the others.
	patience, cancel := context.WithTimeout(ctx, hang.Limit)
	defer cancel()
	_ = untilDone(patience, func() error { examined(); return nil })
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
	removable := s.removableOffers()
	s.releaseAbandoned(ctx, &s.sweep)
	if err := s.gpus.Rescan(removable); err != nil {
		klog.FromContext(ctx).Error(err, "Scanning the machine failed")
	}
	report := s.gpus.Report()
	s.retirement.note(report.Unclaimed, s.Clock.Now())
	examined = s.health.check(ctx, report)

	for uid, cause := range report.Forgotten {
		s.event(corev1.EventTypeNormal, reasonForgotten, fmt.Sprintf("GPU %s is no longer listed: %s", uid, cause))
	}
	for _, finding := range report.Findings {
		if !slices.Contains(s.announced, finding) {
			s.event(severity(finding), finding.Reason, fmt.Sprintf("GPU %s: %s. Cure: %s.", finding.PCIAddress, finding.Cause, finding.Cure))
		}
	}
	s.announced, s.scanTime = report.Findings, s.Clock.Since(began)
	s.dismissed = report.Dismissed
	return examined
}

// rest returns when the next scan is due.
func (s *scanner) rest(ctx context.Context) {
	due := s.Clock.NewTimer(s.RescanInterval)
	defer due.Stop()
	var settled <-chan time.Time
	var failing map[string]string
	for {
		report := s.gpus.Report()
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
			} else if s.health.Announce(event); settled == nil && matters(event) {
				settled = s.Clock.After(min(max(settleTime, restPerScanTime*s.scanTime), longestSettle))
			}
		case <-s.settings.changed:
			s.gpus.SetRules(s.settings.current())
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
