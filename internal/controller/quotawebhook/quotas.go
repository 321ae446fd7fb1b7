// Package quotawebhook enforces GpuQuotas: it registers and serves the webhook, and keeps their status.
package quotawebhook

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	admissioninformers "k8s.io/client-go/informers/admissionregistration/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	resourcelisters "k8s.io/client-go/listers/resource/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/catalog"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	gpuinformers "github.com/intelgpudra/intel-gpu-dra/pkg/generated/informers/externalversions/gpu/v1alpha2"
	gpulisters "github.com/intelgpudra/intel-gpu-dra/pkg/generated/listers/gpu/v1alpha2"
)

const (
	// countLag gathers the changes of a burst into one count, which reads all of a namespace's claims.
	countLag = 250 * time.Millisecond
	// expiryPoll is how often a namespace with open admissions is counted again.
	expiryPoll = 5 * time.Second
)

// Reconciler keeps the status of each GpuQuota, and the webhook's registration. Its queue is by namespace.
type Reconciler struct {
	Webhook
	Clients   kube.Clients
	Clock     clock.Clock
	Namespace string
	Catalog   *catalog.Catalog

	Quotas    gpuinformers.TypedGpuQuotaInformer
	States    gpulisters.GpuAllocationStateLister
	Classes   resourceinformers.TypedDeviceClassInformer
	Claims    resourceinformers.TypedResourceClaimInformer
	Templates resourcelisters.ResourceClaimTemplateLister
	// Secrets and Configurations have only the objects named names.Quota.
	Secrets        coreinformers.TypedSecretInformer
	Configurations admissioninformers.TypedValidatingWebhookConfigurationInformer

	queue reconciler.Queue
	// locks has, for each locked namespace, a channel that is closed when the lock is released.
	locks sync.Map
	// deleted holds the UIDs of claims that went lately.
	deleted *utilcache.Expiring
	// relaxed has true for each namespace whose waiting pods may have room.
	relaxed sync.Map
}

// Setup adds the reconciler. A standby watches too, since it admits claims and may have to wake pods later.
func (q *Reconciler) Setup(set *reconciler.Set) error {
	q.deleted = utilcache.NewExpiringWithClock(q.Clock)
	register := reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		return reconcile.Result{RequeueAfter: renewalPoll}, q.register(ctx)
	})
	return errors.Join(set.Add("quota", q, controller.Options{EnableWarmup: new(true)}, source.Func(q.watch)),
		set.Add("webhook", register, controller.Options{}, reconciler.Watch(q.Quotas.TypedInformer(), theWebhook),
			reconciler.Watch(q.Secrets.TypedInformer(), theWebhook), reconciler.Watch(q.Configurations.TypedInformer(), theWebhook)))
}

func (q *Reconciler) watch(_ context.Context, queue reconciler.Queue) error {
	q.queue = queue
	q.Catalog.OnChange(q.repriceAll)
	relax := func(object *v1alpha2.GpuQuota) { q.relaxed.Store(object.Namespace, true); q.enqueue(object.Namespace) }
	_, quotaErr := q.Quotas.TypedInformer().AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*v1alpha2.GpuQuota]{
		AddFunc: relax,
		UpdateFunc: func(before, after *v1alpha2.GpuQuota) {
			q.enqueue(after.Namespace)
			if before.Generation != after.Generation {
				relax(after)
			}
		},
		DeleteFunc: kube.IfKnown(relax),
	})
	_, claimErr := q.Claims.TypedInformer().AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*resourceapi.ResourceClaim]{
		AddFunc:    q.noteClaim,
		UpdateFunc: func(_, after *resourceapi.ResourceClaim) { q.noteClaim(after) },
		DeleteFunc: kube.IfKnown(func(claim *resourceapi.ResourceClaim) {
			if q.hasQuota(claim.Namespace) {
				q.deleted.Set(claim.UID, nil, quota.AdmissionLifetime)
				q.enqueue(claim.Namespace)
			}
		}),
	})
	_, classErr := q.Classes.TypedInformer().AddTypedEventHandler(resourceinformers.DeviceClassHandlerFuncs{
		AddFunc: func(*resourceapi.DeviceClass) { q.repriceAll() }, UpdateFunc: func(_, _ *resourceapi.DeviceClass) { q.repriceAll() },
		DeleteFunc: func(resourceinformers.DeletedDeviceClass) { q.repriceAll() },
	})
	return errors.Join(quotaErr, claimErr, classErr)
}

func (q *Reconciler) enqueue(namespace string) {
	q.queue.AddAfter(reconciler.Request("", namespace), countLag)
}

func (q *Reconciler) hasQuota(namespace string) bool {
	found, _ := q.Quotas.Lister().GpuQuotas(namespace).List(labels.Everything())
	return len(found) > 0
}

func (q *Reconciler) noteClaim(claim *resourceapi.ResourceClaim) {
	if q.hasQuota(claim.Namespace) {
		q.enqueue(claim.Namespace)
	}
}

func (q *Reconciler) repriceAll() {
	for _, namespace := range q.quotaNamespaces() {
		q.relaxed.Store(namespace, true)
		q.enqueue(namespace)
	}
}

func (q *Reconciler) prices(ctx context.Context) (*quota.Prices, error) {
	offers, err := q.Catalog.Offers(ctx)
	if err != nil {
		return nil, err
	}
	class := func(name string) *resourceapi.DeviceClass { found, _ := q.Classes.Lister().Get(name); return found }
	return &quota.Prices{Nodes: offers.Nodes, CEL: offers.CEL, Class: class, State: func(node string) *v1alpha2.GpuAllocationState {
		state, _ := q.States.GpuAllocationStates(q.Namespace).Get(node)
		return state
	}}, nil
}

// read goes past the cache, as census does: a replica's caches can be behind another's writes.
func (q *Reconciler) read(ctx context.Context, namespace string) ([]v1alpha2.GpuQuota, error) {
	list, err := q.Clients.GPU.GpuV1alpha2().GpuQuotas(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list GpuQuotas: %w", err)
	}
	return list.Items, nil
}

func (q *Reconciler) census(ctx context.Context, namespace string, prices *quota.Prices) (quota.Census, error) {
	list, err := q.Clients.Core.ResourceV1().ResourceClaims(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return quota.Census{}, fmt.Errorf("list claims: %w", err)
	}
	return quota.Count(ctx, list.Items, prices), nil
}

// write fails with a conflict unless the quota is as it was read, or gone.
func (q *Reconciler) write(ctx context.Context, object *v1alpha2.GpuQuota) error {
	_, err := q.Clients.GPU.GpuV1alpha2().GpuQuotas(object.Namespace).UpdateStatus(ctx, object, metav1.UpdateOptions{})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("update GpuQuota %s: %w", object.Name, err)
	}
	return nil
}

// Reconcile takes the name of a namespace.
func (q *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (result reconcile.Result, err error) {
	namespace := request.Name
	// A status tells the admin that the quota is enforced.
	if q.hasQuota(namespace) && !q.covers(namespace) {
		return reconciler.Backoff(), nil
	}
	prices, err := q.prices(ctx)
	if err != nil {
		return result, err
	}
	counted, err := q.count(ctx, namespace, prices)
	if err != nil || !q.relaxed.CompareAndDelete(namespace, true) {
		return result, err
	}
	if err = q.wake(ctx, namespace, counted, prices); err != nil {
		q.relaxed.Store(namespace, true)
	}
	return result, err
}

func (q *Reconciler) count(ctx context.Context, namespace string, prices *quota.Prices) ([]v1alpha2.GpuQuota, error) {
	unlock, err := q.lock(ctx, namespace)
	if err != nil {
		return nil, err
	}
	defer unlock()
	objects, err := q.read(ctx, namespace)
	if err != nil || len(objects) == 0 {
		return nil, err
	}
	census, err := q.census(ctx, namespace, prices)
	if err != nil {
		return nil, err
	}
	for i := range objects {
		before := objects[i].Status
		after := census.Settle(before, q.isDeleted, q.Clock.Now())
		if len(after.Admitted) > 0 {
			q.queue.AddAfter(reconciler.Request("", namespace), expiryPoll)
		}
		if quota.Frees(before, after) {
			q.relaxed.Store(namespace, true)
		}
		objects[i].Status = after
		if !equality.Semantic.DeepEqual(before, after) {
			err = errors.Join(err, q.write(ctx, &objects[i]))
		}
	}
	return objects, err
}

func (q *Reconciler) isDeleted(uid types.UID) bool {
	_, deleted := q.deleted.Get(uid)
	return deleted
}

func (q *Reconciler) wake(ctx context.Context, namespace string, counted []v1alpha2.GpuQuota, prices *quota.Prices) error {
	pods, err := q.Clients.Core.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{FieldSelector: kube.Unscheduled})
	if err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	waiting := quota.Waiting{Pods: pods.Items}
	waiting.Claims, _ = q.Claims.Lister().ResourceClaims(namespace).List(labels.Everything())
	waiting.Templates, _ = q.Templates.ResourceClaimTemplates(namespace).List(labels.Everything())
	for _, pod := range waiting.Fitting(ctx, counted, prices) {
		// The message has the time in full, since a write that changes nothing wakes no one.
		now := q.Clock.Now()
		condition := corev1apply.PodCondition().WithType(quota.ConditionRoom).WithStatus(corev1.ConditionTrue).
			WithLastTransitionTime(metav1.NewTime(now)).WithMessage("there was room for its claims at " + now.UTC().Format(time.RFC3339Nano))
		_, applyErr := q.Clients.Core.CoreV1().Pods(namespace).ApplyStatus(ctx,
			corev1apply.Pod(pod.Name, namespace).WithStatus(corev1apply.PodStatus().WithConditions(condition)), metav1.ApplyOptions{FieldManager: names.Controller, Force: true})
		err = errors.Join(err, client.IgnoreNotFound(applyErr))
	}
	return err
}
