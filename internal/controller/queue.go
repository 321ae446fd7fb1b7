package controller

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

const (
	workers    = 8
	firstRetry = 5 * time.Millisecond
	lastRetry  = 10 * time.Second
	// What the API server has refused waits for a change. It is tried once more soon, since admission
	// may learn of that change later than we do, and then rarely, for causes that we do not watch.
	secondTry = 2 * time.Second
	rareTry   = 10 * time.Minute
)

// queue reconciles objects by name, each on one worker at a time, and retries after an error.
type queue struct {
	workqueue.TypedRateLimitingInterface[cache.ObjectName]
	kind      string
	reconcile func(context.Context, cache.ObjectName) error
	// addAll, if set, adds every key. The queue then collects none before it runs, which on a standby
	// may be never.
	addAll  func()
	running atomic.Bool
	// refusals paces the keys that have ended in errRefused.
	refusals workqueue.TypedRateLimiter[cache.ObjectName]
}

func newQueue(kind string, clock clock.WithTicker, reconcile func(context.Context, cache.ObjectName) error) *queue {
	fair := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[cache.ObjectName]{Clock: clock, Queue: newFairQueue()})
	return &queue{
		kind: kind, reconcile: reconcile, refusals: workqueue.NewTypedItemFastSlowRateLimiter[cache.ObjectName](secondTry, rareTry, 1),
		TypedRateLimitingInterface: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](firstRetry, lastRetry),
			workqueue.TypedRateLimitingQueueConfig[cache.ObjectName]{
				DelayingQueue: workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[cache.ObjectName]{Clock: clock, Queue: fair}),
			}),
	}
}

// retry is Add for a key whose refusal may have been cured.
func (q *queue) retry(key cache.ObjectName) {
	q.refusals.Forget(key)
	q.Add(key)
}

// Add has a key reconciled.
func (q *queue) Add(key cache.ObjectName) {
	if q.addAll == nil || q.running.Load() {
		q.TypedRateLimitingInterface.Add(key)
	}
}

func (q *queue) run(ctx context.Context) {
	defer context.AfterFunc(ctx, q.ShutDown)()
	q.running.Store(true)
	if q.addAll != nil {
		q.addAll()
	}
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for key, stop := q.Get(); !stop && ctx.Err() == nil; key, stop = q.Get() {
				q.process(ctx, key)
			}
		})
	}
	group.Wait()
}

func (q *queue) process(ctx context.Context, key cache.ObjectName) {
	defer q.Done(key)
	logger := klog.FromContext(ctx).WithValues(q.kind, key)
	err := q.reconcile(klog.NewContext(ctx, logger), key)
	switch {
	case err == nil:
		q.Forget(key)
		q.refusals.Forget(key)
	case errors.Is(err, errRefused):
		q.Forget(key)
		q.AddAfter(key, q.refusals.When(key))
	default:
		if !isStale(err) && ctx.Err() == nil {
			logger.Error(err, "Reconciling failed")
		}
		q.AddRateLimited(key)
	}
}

// errRefused means that the API server has refused a write, and will again until something changes.
var errRefused = errors.New("refused")

// errStale asks for another try once the cache has caught up.
var errStale = errors.New("the cache is behind")

// isStale reports whether an error only means that a decision was made on an old cache.
func isStale(err error) bool {
	return errors.Is(err, errStale) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// onChange calls changed with each object that comes or goes, and with both sides of an update.
func onChange[T cache.Object](informer cache.TypedSharedIndexInformer[T], changed func(T)) error {
	_, err := informer.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[T]{
		AddFunc:    changed,
		UpdateFunc: func(before, after T) { changed(before); changed(after) },
		DeleteFunc: kube.IfKnown(changed),
	})
	return err
}

// onChangeIf is onChange for only those updates that matter, and only with their outcome.
func onChangeIf[T cache.Object](informer cache.TypedSharedIndexInformer[T], matters func(before, after T) bool, changed func(T)) error {
	_, err := informer.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[T]{
		AddFunc: changed,
		UpdateFunc: func(before, after T) {
			if matters(before, after) {
				changed(after)
			}
		},
		DeleteFunc: kube.IfKnown(changed),
	})
	return err
}

// enqueueOnChange reconciles the name of each object that changes.
func enqueueOnChange[T cache.Object](q *queue, informer cache.TypedSharedIndexInformer[T]) error {
	return onChange(informer, func(object T) { q.Add(cache.NewObjectName(object.GetNamespace(), object.GetName())) })
}
