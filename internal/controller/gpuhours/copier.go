package gpuhours

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/hours"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// passTimeout ends a wait for the API server. The next pass goes on from what is stored.
const passTimeout = 10 * time.Minute

// copier keeps each namespace's GpuReports as the ClusterGpuReports say, and deletes both once they are too old.
// After each save it looks at the months of today and yesterday, and at all others once a day.
type copier struct {
	clients    kube.Clients
	namespaces corelisters.NamespaceLister

	today time.Time
	// done has the months that were copied in full today.
	done sets.Set[string]
	// since has each namespace's first month. It gets all later ones too, or their time would look like a gap.
	since map[types.UID]string
}

func (c *copier) run(ctx context.Context, saved <-chan time.Time) {
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-saved:
			if err := c.pass(ctx, now); err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Keeping the GpuReports failed")
			}
		}
	}
}

func (c *copier) pass(ctx context.Context, now time.Time) (err error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	months := hours.KeptMonths(now)
	if today := hours.DayOf(now); !today.Equal(c.today) {
		c.today, c.done, c.since = today, sets.New[string](), map[types.UID]string{}
		err = c.expire(ctx, months[0])
	}
	for _, month := range months {
		if c.done.Has(month) && month < hours.MonthOf(now.Add(-hours.Day)) {
			continue
		}
		if copyErr := c.copyMonth(ctx, month, c.done.Has(month) && month == hours.MonthOf(now)); copyErr == nil {
			c.done.Insert(month)
		} else if !reconciler.IsConflict(copyErr) {
			err = errors.Join(err, fmt.Errorf("copy %s: %w", month, copyErr))
		}
	}
	return err
}

// expire deletes only the oldest month, so that a clock that is years ahead for a while does not wipe out all.
func (c *copier) expire(ctx context.Context, oldestKept string) error {
	api := c.clients.GPU.GpuV1alpha2()
	oldest, err := api.ClusterGpuReports().List(ctx, metav1.ListOptions{LabelSelector: v1alpha2.MonthLabel, Limit: 1})
	if err != nil || len(oldest.Items) == 0 {
		return err
	}
	month := oldest.Items[0].Labels[v1alpha2.MonthLabel]
	if month >= oldestKept {
		return nil
	}
	copies, err := c.copiesOf(ctx, month)
	for namespace := range copies {
		if deleteErr := api.GpuReports(namespace).Delete(ctx, month, metav1.DeleteOptions{}); !apierrors.IsNotFound(deleteErr) {
			err = cmp.Or(err, deleteErr)
		}
	}
	// The days go last, since they lead to the copies.
	if err == nil {
		err = api.ClusterGpuReports().DeleteCollection(ctx, metav1.DeleteOptions{}, daysOf(month))
	}
	if err != nil {
		return fmt.Errorf("delete %s: %w", month, err)
	}
	return nil
}

func daysOf(month string) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: v1alpha2.MonthLabel + "=" + month}
}

// copiesOf returns a month's GpuReports by namespace.
func (c *copier) copiesOf(ctx context.Context, month string) (map[string]*v1alpha2.GpuReport, error) {
	var named metav1.ListOptions
	kube.Named(month)(&named)
	list, err := c.clients.GPU.GpuV1alpha2().GpuReports(metav1.NamespaceAll).List(ctx, named)
	if err != nil {
		return nil, err
	}
	copies := map[string]*v1alpha2.GpuReport{}
	for i := range list.Items {
		copies[list.Items[i].Namespace] = &list.Items[i]
	}
	return copies, nil
}

// copyMonth reads the copies first, so that it cannot put older days over those of another leader.
func (c *copier) copyMonth(ctx context.Context, name string, mayLag bool) error {
	copies, err := c.copiesOf(ctx, name)
	if err != nil {
		return err
	}
	days, err := c.clients.GPU.GpuV1alpha2().ClusterGpuReports().List(ctx, daysOf(name))
	if err != nil {
		return err
	}
	month := hours.NewMonth(days.Items)
	namespaces, _ := c.namespaces.List(labels.Everything())
	for _, namespace := range namespaces {
		report := copies[namespace.Name]
		if since, known := c.since[namespace.UID]; !known || since > name {
			if report == nil && !month.Has(namespace.UID) {
				continue
			}
			c.since[namespace.UID] = name
		}
		if report == nil {
			report = &v1alpha2.GpuReport{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: name}}
		}
		if view := month.View(namespace.UID); !hours.IsCurrent(report.Days, view, !mayLag) {
			report.Days = view
			err = cmp.Or(err, c.write(ctx, namespace, report, copies[namespace.Name] == nil))
		}
	}
	return err
}

// write first makes sure that the name still means the namespace that the cache has, and no successor.
func (c *copier) write(ctx context.Context, cached *corev1.Namespace, report *v1alpha2.GpuReport, isNew bool) error {
	live, err := c.clients.Core.CoreV1().Namespaces().Get(ctx, cached.Name, metav1.GetOptions{})
	reports := c.clients.GPU.GpuV1alpha2().GpuReports(cached.Name)
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil, live.UID != cached.UID, live.DeletionTimestamp != nil:
	case isNew:
		_, err = reports.Create(ctx, report, metav1.CreateOptions{})
	default:
		_, err = reports.Update(ctx, report, metav1.UpdateOptions{})
	}
	return err
}
