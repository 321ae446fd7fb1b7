package kubectlgpu

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

// loadPlanner returns a planner that sees the cluster as the controller's does. It needs to read all namespaces.
func (a *app) loadPlanner(ctx context.Context, c cluster) (*plan.Planner, plan.Snapshot, error) {
	listing, err := c.listForPlanner(ctx)
	if err != nil {
		return nil, plan.Snapshot{}, err
	}
	planner, snapshot := listing.Load(a.clock.Now())
	return planner, snapshot, nil
}

func (c cluster) listForPlanner(ctx context.Context) (*plan.Listing, error) {
	l, core, resources := &plan.Listing{}, c.Core.CoreV1(), c.Core.ResourceV1()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return eachListed(ctx, core.Pods("").List, kube.NotEnded, func(pod *corev1.Pod) { l.Pods = append(l.Pods, plan.NewPod(pod)) })
	})
	group.Go(func() error {
		return listInto(ctx, &l.Slices, resources.ResourceSlices().List, resourceapi.ResourceSliceSelectorDriver+"="+names.Driver)
	})
	group.Go(func() error {
		// Not every cluster serves them.
		if err := listInto(ctx, &l.TaintRules, resources.DeviceTaintRules().List, ""); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
	group.Go(func() (err error) { l.States, err = c.states(ctx); return err })
	group.Go(func() error { return listInto(ctx, &l.Nodes, core.Nodes().List, "") })
	group.Go(func() error { return listInto(ctx, &l.Claims, resources.ResourceClaims("").List, "") })
	group.Go(func() error { return listInto(ctx, &l.Classes, resources.DeviceClasses().List, "") })
	group.Go(func() error { return listInto(ctx, &l.Quotas, c.GPU.GpuV1alpha2().GpuQuotas("").List, "") })
	group.Go(func() error { return listInto(ctx, &l.Budgets, c.Core.PolicyV1().PodDisruptionBudgets("").List, "") })
	group.Go(func() error { return listInto(ctx, &l.VolumeClaims, core.PersistentVolumeClaims("").List, "") })
	group.Go(func() error { return listInto(ctx, &l.Volumes, core.PersistentVolumes().List, "") })
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("read the cluster: %w", err)
	}
	return l, nil
}

type listFunc[List runtime.Object] = func(context.Context, metav1.ListOptions) (List, error)

func listInto[Item, List runtime.Object](ctx context.Context, items *[]Item, list listFunc[List], fieldSelector string) error {
	return eachListed(ctx, list, fieldSelector, func(item Item) { *items = append(*items, item) })
}

// eachListed reads in pages, which spares the API server of a large cluster.
func eachListed[Item, List runtime.Object](ctx context.Context, list listFunc[List], fieldSelector string, visit func(Item)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	return pages.EachListItem(ctx, metav1.ListOptions{FieldSelector: fieldSelector}, func(item runtime.Object) error {
		visit(item.(Item))
		return nil
	})
}
