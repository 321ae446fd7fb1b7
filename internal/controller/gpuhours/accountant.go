// Package gpuhours has the leader count GPU-hours, and store them in ClusterGpuReports and GpuReports.
package gpuhours

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	resourcelisters "k8s.io/client-go/listers/resource/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/hours"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	gpulisters "github.com/intelgpudra/intel-gpu-dra/pkg/generated/listers/gpu/v1alpha2"
)

const (
	// saveTimeout is short enough that the next sample leaves no gap.
	saveTimeout = 30 * time.Second
	// lastSaveTimeout is how long the next leader may have to wait for the Lease.
	lastSaveTimeout = 3 * time.Second
)

// Pace says how often each thing is done. With the zero value nothing is counted.
type Pace struct {
	// Sample is the time between looks at the caches, Measure the least between questions to a plugin, and Save that
	// between writes, which is also the most that a crash loses. With no Measure, no plugin is asked.
	Sample, Measure, Save time.Duration
}

// UsualPace is that of a real cluster.
func UsualPace() Pace {
	return Pace{Sample: 15 * time.Second, Measure: time.Minute, Save: 5 * time.Minute}
}

// Accountant counts while it leads.
type Accountant struct {
	Pace
	Clients  kube.Clients
	Clock    clock.Clock
	Counters *Counters
	// Namespace is the driver's.
	Namespace  string
	States     gpulisters.GpuAllocationStateLister
	Nodes      corelisters.NodeLister
	Namespaces corelisters.NamespaceLister
	Claims     resourcelisters.ResourceClaimLister

	sampler hours.Sampler
	meter   hours.Meter
}

// Start counts until ctx ends, and then saves once more. Plugins and tenants' reports have goroutines of their own,
// so that neither can delay a sample.
func (a *Accountant) Start(ctx context.Context) error {
	poller := &poller{clients: a.Clients, clock: a.Clock, namespace: a.Namespace, states: a.States, least: a.Measure}
	copier := &copier{clients: a.Clients, namespaces: a.Namespaces}
	saved := make(chan time.Time, 1)
	var helpers sync.WaitGroup
	defer helpers.Wait()
	if a.Measure > 0 {
		helpers.Go(func() { poller.run(ctx) })
	}
	helpers.Go(func() { copier.run(ctx, saved) })

	for lastSave := a.Clock.Now(); ; {
		now := a.sample(poller.last())
		if ctx.Err() != nil {
			a.save(context.WithoutCancel(ctx), lastSaveTimeout)
			return nil
		}
		if now.Sub(lastSave) >= a.Save {
			lastSave = now
			a.save(ctx, saveTimeout)
			select {
			case saved <- now:
			default:
			}
		}
		select {
		case <-ctx.Done():
		case <-a.Clock.After(a.Sample):
		}
	}
}

func (a *Accountant) sample(readings map[string]hours.Readings) time.Time {
	states, _ := a.States.List(labels.Everything())
	nodes := make([]hours.Node, len(states))
	for i, state := range states {
		object, _ := a.Nodes.Get(state.Name)
		nodes[i] = hours.Node{State: state, Object: object, Readings: readings[state.Name]}
	}
	now := a.Clock.Now()
	second, seconds := a.meter.Note(now, a.sampler.Sample(nodes, a.ownerOf))
	a.Counters.add(now, seconds, second)
	return now
}

func (a *Accountant) ownerOf(claim hours.Claim) types.UID {
	object, claimErr := a.Claims.ResourceClaims(claim.Namespace).Get(claim.Name)
	namespace, err := a.Namespaces.Get(claim.Namespace)
	if claimErr != nil || err != nil || object.UID != claim.UID {
		return ""
	}
	return namespace.UID
}

// save leaves what it cannot write for the next time.
func (a *Accountant) save(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, day := range a.meter.Unsaved() {
		if err := retry.OnError(retry.DefaultRetry, reconciler.IsConflict, func() error { return a.saveDay(ctx, day) }); err == nil {
			a.meter.Saved(day)
		} else if !errors.Is(err, context.Canceled) {
			klog.FromContext(ctx).Error(err, "Saving GPU-hours failed", "day", day.Format(time.DateOnly))
		}
	}
}

func (a *Accountant) saveDay(ctx context.Context, day time.Time) error {
	reports, name := a.Clients.GPU.GpuV1alpha2().ClusterGpuReports(), day.Format(time.DateOnly)
	report, err := reports.Get(ctx, name, metav1.GetOptions{})
	isNew := apierrors.IsNotFound(err)
	if isNew {
		report = &v1alpha2.ClusterGpuReport{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha2.MonthLabel: hours.MonthOf(day)}}}
	} else if err != nil {
		return fmt.Errorf("read the report: %w", err)
	}
	before := report.Day.CountedSeconds
	switch report.Day = a.meter.AddTo(day, report.Day); {
	case isNew:
		_, err = reports.Create(ctx, report, metav1.CreateOptions{})
	case report.Day.CountedSeconds > before:
		_, err = reports.Update(ctx, report, metav1.UpdateOptions{})
	}
	return err
}
