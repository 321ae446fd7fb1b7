package plan

import (
	"cmp"
	"context"
	"iter"
	"slices"
)

// queue is the pods of a namespace that have yet to have their turn.
type queue struct {
	pods []*Pod
	// standing is that of the first.
	standing int
	// over is how far the namespace is over its guarantee.
	over float64
}

// The standings of a waiting pod, from the best.
const (
	withinGuarantee = iota
	borrowing
	replacingIdle
)

// inTurn has some of the waiting pods by priority and then by age. Once a namespace has a guarantee, pods within
// theirs come first, and of equal priorities that of the namespace which has borrowed least. That changes with
// each pod that gets room.
func (r *pass) inTurn(ctx context.Context, takesPart func(*Pod) bool) iter.Seq[*Pod] {
	var waiting, last []*Pod
	for _, pod := range r.Waiting {
		switch {
		case !takesPart(pod):
		case r.replacesIdle(pod):
			last = append(last, pod)
		default:
			waiting = append(waiting, pod)
		}
	}
	slices.SortFunc(waiting, inLine)
	slices.SortFunc(last, inLine)
	if waiting = append(waiting, last...); r.fleet == nil {
		return slices.Values(waiting)
	}
	return func(yield func(*Pod) bool) {
		byNamespace := map[string][]*Pod{}
		for _, pod := range waiting {
			byNamespace[pod.Namespace] = append(byNamespace[pod.Namespace], pod)
		}
		var queues []queue
		enqueue := func(pods []*Pod) {
			if len(pods) > 0 {
				q := r.queueOf(ctx, pods)
				i, _ := slices.BinarySearchFunc(queues, q, compareQueues)
				queues = slices.Insert(queues, i, q)
			}
		}
		for _, pod := range waiting {
			enqueue(byNamespace[pod.Namespace])
			delete(byNamespace, pod.Namespace)
		}
		for len(queues) > 0 && yield(queues[0].pods[0]) {
			rest := queues[0].pods[1:]
			queues = slices.Delete(queues, 0, 1)
			enqueue(rest)
		}
	}
}

func (r *pass) queueOf(ctx context.Context, pods []*Pod) queue {
	pod := pods[0]
	guarantee, account := r.guaranteeOf(pod.Namespace), r.now.accounts[pod.Namespace]
	if line := r.lines[pod.Namespace]; line != nil {
		account = line.promised
	}
	q := queue{pods: pods, standing: borrowing, over: guarantee.Over(account.Total(), *r.fleet)}
	if r.replacesIdle(pod) {
		q.standing = replacingIdle
	} else if guarantee.Exists() && r.placed < batchSize && ctx.Err() == nil {
		// A pod that has no claim to wait for must not keep those behind it from their right.
		if w, _ := r.wantOf(ctx, pod); w == nil || r.needsNoRoom(ctx, w) || guarantee.HasRoom(account.Total(), r.least(r.demandOf(ctx, w.shape, w.key))) {
			q.standing = withinGuarantee
		}
	}
	return q
}

func (r *pass) needsNoRoom(ctx context.Context, w *want) bool {
	return r.plans[w.pod.UID] != nil || len(r.demandOf(ctx, w.shape, w.key).requests) == 0
}

func compareQueues(a, b queue) int {
	return cmp.Or(cmp.Compare(a.standing, b.standing), cmp.Compare(b.pods[0].Priority, a.pods[0].Priority), cmp.Compare(a.over, b.over), inLine(a.pods[0], b.pods[0]))
}
