package controller

import (
	"k8s.io/client-go/tools/cache"
)

// fairQueue serves namespaces in turn, so that one with thousands of objects holds up no other.
// It implements workqueue.Queue, whose caller holds a lock.
type fairQueue struct {
	// order has each namespace that has keys, once.
	order  []string
	keys   map[string][]cache.ObjectName
	length int
}

func newFairQueue() *fairQueue { return &fairQueue{keys: map[string][]cache.ObjectName{}} }

func (*fairQueue) Touch(cache.ObjectName) {}

func (q *fairQueue) Len() int { return q.length }

func (q *fairQueue) Push(key cache.ObjectName) {
	if len(q.keys[key.Namespace]) == 0 {
		q.order = append(q.order, key.Namespace)
	}
	q.keys[key.Namespace] = append(q.keys[key.Namespace], key)
	q.length++
}

func (q *fairQueue) Pop() cache.ObjectName {
	namespace := q.order[0]
	keys := q.keys[namespace]
	delete(q.keys, namespace)
	q.order, q.length = q.order[1:], q.length-1
	if len(keys) > 1 {
		q.order, q.keys[namespace] = append(q.order, namespace), keys[1:]
	}
	return keys[0]
}
