package plugin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/health"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/uevent"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/xpumd"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	// settleTime gathers the uevents of one change, such as a bind, into one scan.
	settleTime = 200 * time.Millisecond
	// Where scans are slow, uevents wait longer, so that a stream of them does not keep the plugin scanning.
	restPerScanTime = 4
	longestSettle   = 3 * time.Second

	reasonRecovered = "GPURecovered"
)

// scanner follows the machine, its health and the settings.
type scanner struct {
	*environment
	settings   *settingsWatch
	monitor    *health.Monitor
	uevents    <-chan uevent.Event
	retirement retirement
	sweep      sweep
	// announced holds the findings that have had their Event.
	announced []v1alpha2.Finding
	scanTime  time.Duration
}

// newScanner takes over the reasons and findings of the plugin that ran before, so that a restart
// repeats no Event, and lifts no taint whose symptom can still be seen.
func newScanner(ctx context.Context, env *environment, settings *settingsWatch) *scanner {
	current, _ := env.read()
	s := &scanner{environment: env, settings: settings, retirement: retirement{}, announced: current.state.Spec.Findings}

	earlier := map[string][]string{}
	for uid := range env.gpus.Report().Offers {
		earlier[uid] = slices.DeleteFunc(slices.Collect(maps.Keys(current.state.Spec.TaintedDevices[uid].Reasons)), func(reason string) bool {
			return !names.IsHardware(reason)
		})
	}
	config := health.Config{Machine: env.Machine, Clock: env.Clock, ClearAfter: max(env.ClearAfter, env.RescanInterval), Changed: s.healthChanged}
	if env.XpumdSocket != "" {
		daemon := xpumd.New(env.XpumdSocket, env.Clock)
		go daemon.Run(ctx)
		config.Daemon = daemon
	}
	s.monitor = health.New(config, earlier)
	reasons := s.monitor.Reasons()
	env.update(func(f *facts) { f.sick, f.vitals = reasons, s.monitor.Vitals })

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
	if err := untilDone(ctx, func() error { s.scan(ctx); return nil }); err != nil {
		return err
	}
	go func() {
		for s.rest(ctx); ctx.Err() == nil; s.rest(ctx) {
			s.scan(ctx)
		}
	}()
	return nil
}

func (s *scanner) scan(ctx context.Context) {
	began := s.Clock.Now()
	s.retirement.note(s.gpus.Report().Unclaimed, s.Clock.Now())
	removable, err := s.retirement.removable(ctx, s.Config)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Keeping retired offers")
	}
	s.releaseAbandoned(ctx, &s.sweep)
	if err := s.gpus.Rescan(removable); err != nil {
		klog.FromContext(ctx).Error(err, "Scanning the machine failed")
	}
	report := s.gpus.Report()
	s.retirement.note(report.Unclaimed, s.Clock.Now())
	s.monitor.Check(targets(report))

	for _, finding := range report.Findings {
		if !slices.Contains(s.announced, finding) {
			s.event(severity(finding), finding.Reason, fmt.Sprintf("GPU %s: %s. Cure: %s.", finding.PCIAddress, finding.Cause, finding.Cure))
		}
	}
	s.announced, s.scanTime = report.Findings, s.Clock.Since(began)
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
			s.monitor.Check(targets(report))
		}
		select {
		case <-report.Outdated:
		case event, open := <-s.uevents:
			if !open {
				s.uevents = nil
			} else if s.monitor.Announce(event); settled == nil && matters(event) {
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

func targets(report node.Report) []health.Target {
	var all []health.Target
	for uid, gpu := range report.Offers {
		all = append(all, health.Target{UID: uid, Unbound: report.Missing.Has(uid), VFFailure: report.FailingGPUs[uid], IsVF: gpu.ParentUID != ""})
	}
	return all
}

func (s *scanner) healthChanged(before, after health.Reasons) {
	s.update(func(f *facts) { f.sick = after })
	for uid, reasons := range after {
		for reason, message := range reasons {
			if _, known := before[uid][reason]; !known {
				s.warn(reason, fmt.Sprintf("GPU %s is tainted: %s", uid, message))
			}
		}
	}
	for uid, reasons := range before {
		for reason := range reasons {
			if _, stands := after[uid][reason]; !stands {
				s.event(corev1.EventTypeNormal, reasonRecovered, fmt.Sprintf("GPU %s is no longer tainted with %s", uid, reason))
			}
		}
	}
}

func severity(finding v1alpha2.Finding) string {
	if offer.IsHarmless(finding) {
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}
