package parameters

import (
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
)

// fairQueue serves namespaces in turn, so that one with thousands of objects holds up no other.
// It implements workqueue.Queue, whose caller holds a lock.
type fairQueue struct {
	// order has each namespace that has keys, once.
	order  []string
	keys   map[string][]reconcile.Request
	length int
}

func newFairQueue(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) reconciler.Queue {
	fair := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[reconcile.Request]{Name: name, Queue: &fairQueue{keys: map[string][]reconcile.Request{}}})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[reconcile.Request]{Name: name, Queue: fair})
	return workqueue.NewTypedRateLimitingQueueWithConfig(limiter, workqueue.TypedRateLimitingQueueConfig[reconcile.Request]{DelayingQueue: delaying})
}

func (*fairQueue) Touch(reconcile.Request) {}

func (q *fairQueue) Len() int { return q.length }

func (q *fairQueue) Push(key reconcile.Request) {
	if len(q.keys[key.Namespace]) == 0 {
		q.order = append(q.order, key.Namespace)
	}
	q.keys[key.Namespace] = append(q.keys[key.Namespace], key)
	q.length++
}

func (q *fairQueue) Pop() reconcile.Request {
	namespace := q.order[0]
	keys := q.keys[namespace]
	delete(q.keys, namespace)
	q.order, q.length = q.order[1:], q.length-1
	if len(keys) > 1 {
		q.order, q.keys[namespace] = append(q.order, namespace), keys[1:]
	}
	return keys[0]
}
