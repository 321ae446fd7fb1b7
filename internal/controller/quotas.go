package controller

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
	"k8s.io/apimachinery/pkg/util/sets"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	// countLag gathers the changes of a burst into one count, which reads all of a namespace's claims.
	countLag = 250 * time.Millisecond
	// expiryPoll is how often a namespace with open admissions is counted again.
	expiryPoll   = 5 * time.Second
	celCacheSize = 256
)

// quotas keeps the status of each GpuQuota. Its queue is by namespace.
type quotas struct {
	environment
	queue   *queue
	webhook *registration
	turns   turns
	// deleted holds the UIDs of claims that went lately.
	deleted *utilcache.Expiring

	mu sync.Mutex
	// relaxed holds the namespaces whose waiting pods may have room.
	relaxed sets.Set[string]
}

func watchQuotas(env environment, webhook *registration) (*quotas, error) {
	q := &quotas{
		environment: env, webhook: webhook, deleted: utilcache.NewExpiringWithClock(env.Clock), relaxed: sets.New[string](),
		turns: turns{taken: map[string]chan struct{}{}},
	}
	q.queue = newQueue("namespace", env.Clock, q.reconcile)
	env.catalog.onChange(q.repriceAll)
	relax := func(object *v1alpha2.GpuQuota) { q.setRelaxed(object.Namespace, true); q.enqueue(object.Namespace) }
	_, quotaErr := env.gpus.GpuQuotas().TypedInformer().AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*v1alpha2.GpuQuota]{
		AddFunc: relax,
		UpdateFunc: func(before, after *v1alpha2.GpuQuota) {
			if q.enqueue(after.Namespace); before.Generation != after.Generation {
				relax(after)
			}
		},
		DeleteFunc: kube.IfKnown(relax),
	})
	claims := env.resources.ResourceClaims().TypedInformer()
	_, claimErr := claims.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*resourceapi.ResourceClaim]{
		AddFunc:    q.noteClaim,
		UpdateFunc: func(_, after *resourceapi.ResourceClaim) { q.noteClaim(after) },
		DeleteFunc: kube.IfKnown(func(claim *resourceapi.ResourceClaim) {
			if q.hasQuota(claim.Namespace) {
				q.deleted.Set(claim.UID, nil, quota.AdmissionLifetime)
				q.enqueue(claim.Namespace)
			}
		}),
	})
	return q, errors.Join(quotaErr, claimErr,
		onChange(env.resources.DeviceClasses().TypedInformer(), func(*resourceapi.DeviceClass) { q.repriceAll() }))
}

func (q *quotas) enqueue(namespace string) {
	q.queue.AddAfter(cache.NewObjectName("", namespace), countLag)
}

func (q *quotas) hasQuota(namespace string) bool {
	found, _ := q.gpus.GpuQuotas().Lister().GpuQuotas(namespace).List(labels.Everything())
	return len(found) > 0
}

func (q *quotas) noteClaim(claim *resourceapi.ResourceClaim) {
	if q.hasQuota(claim.Namespace) {
		q.enqueue(claim.Namespace)
	}
}

func (q *quotas) repriceAll() {
	for _, namespace := range q.quotaNamespaces() {
		q.setRelaxed(namespace, true)
		q.enqueue(namespace)
	}
}

func (q *quotas) setRelaxed(namespace string, relaxed bool) (was bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	was = q.relaxed.Has(namespace)
	if q.relaxed.Delete(namespace); relaxed {
		q.relaxed.Insert(namespace)
	}
	return was
}

func (q *quotas) prices(ctx context.Context) (*quota.Prices, error) {
	offers, err := q.catalog.offers(ctx)
	if err != nil {
		return nil, err
	}
	return &quota.Prices{Nodes: offers.nodes, CEL: offers.cel, Class: q.Class, State: func(node string) *v1alpha2.GpuAllocationState {
		state, _ := q.states.Lister().GpuAllocationStates(q.Namespace).Get(node)
		return state
	}}, nil
}

// read goes past the cache, as census does: a replica's caches can be behind another's writes.
func (q *quotas) read(ctx context.Context, namespace string) ([]v1alpha2.GpuQuota, error) {
	list, err := q.Clients.GPU.GpuV1alpha2().GpuQuotas(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list GpuQuotas: %w", err)
	}
	return list.Items, nil
}

func (q *quotas) census(ctx context.Context, namespace string, prices *quota.Prices) (quota.Census, error) {
	list, err := q.Clients.Core.ResourceV1().ResourceClaims(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return quota.Census{}, fmt.Errorf("list claims: %w", err)
	}
	return quota.Count(ctx, list.Items, prices), nil
}

// write fails with a conflict unless the quota is as it was read.
func (q *quotas) write(ctx context.Context, object *v1alpha2.GpuQuota) error {
	if _, err := q.Clients.GPU.GpuV1alpha2().GpuQuotas(object.Namespace).UpdateStatus(ctx, object, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("update GpuQuota %s: %w", object.Name, err)
	}
	return nil
}

func (q *quotas) reconcile(ctx context.Context, key cache.ObjectName) error {
	namespace := key.Name
	// A status tells the admin that the quota is enforced.
	if q.hasQuota(namespace) && !q.webhook.covers(namespace) {
		return errStale
	}
	prices, err := q.prices(ctx)
	if err != nil {
		return err
	}
	counted, err := q.count(ctx, namespace, prices)
	if err != nil || !q.setRelaxed(namespace, false) {
		return err
	}
	if err = q.wake(ctx, namespace, counted, prices); err != nil {
		q.setRelaxed(namespace, true)
	}
	return err
}

func (q *quotas) count(ctx context.Context, namespace string, prices *quota.Prices) ([]v1alpha2.GpuQuota, error) {
	done, err := q.turns.take(ctx, namespace)
	if err != nil {
		return nil, err
	}
	defer done()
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
			q.queue.AddAfter(cache.NewObjectName("", namespace), expiryPoll)
		}
		if quota.Frees(before, after) {
			q.setRelaxed(namespace, true)
		}
		if objects[i].Status = after; !equality.Semantic.DeepEqual(before, after) {
			err = errors.Join(err, q.write(ctx, &objects[i]))
		}
	}
	return objects, err
}

func (q *quotas) isDeleted(uid types.UID) bool {
	_, deleted := q.deleted.Get(uid)
	return deleted
}

func (q *quotas) wake(ctx context.Context, namespace string, counted []v1alpha2.GpuQuota, prices *quota.Prices) error {
	pods, err := q.unscheduledPods(ctx, namespace)
	waiting := quota.Waiting{Pods: pods}
	waiting.Claims, _ = q.resources.ResourceClaims().Lister().ResourceClaims(namespace).List(labels.Everything())
	waiting.Templates, _ = q.resources.ResourceClaimTemplates().Lister().ResourceClaimTemplates(namespace).List(labels.Everything())
	for _, pod := range waiting.Fitting(ctx, counted, prices) {
		// The message has the time in full, since a write that changes nothing wakes no one.
		now := q.Clock.Now()
		condition := corev1apply.PodCondition().WithType(quota.ConditionRoom).WithStatus(corev1.ConditionTrue).
			WithLastTransitionTime(metav1.NewTime(now)).WithMessage("there was room for its claims at " + now.UTC().Format(time.RFC3339Nano))
		_, applyErr := q.Clients.Core.CoreV1().Pods(namespace).ApplyStatus(ctx,
			corev1apply.Pod(pod.Name, namespace).WithStatus(corev1apply.PodStatus().WithConditions(condition)), metav1.ApplyOptions{FieldManager: name, Force: true})
		err = errors.Join(err, applyErr)
	}
	return err
}
