package plan

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// queue is the pods of a namespace that have yet to have their turn.
type queue struct {
	pods []*Pod
	// standing is that of the first.
	standing int
	// over is how far the namespace is over its guarantee.
	over float64
	// size is that of a pod that has been moved.
	size float64
}

// The standings of a waiting pod, from the best.
const (
	replacingMoved = iota
	withinGuarantee
	// A pod that borrows may be ahead of one of its namespace that does not.
	perhapsWithin
	borrowing
	replacingIdle
)

// lookAhead bounds the search of a queue for a pod within the guarantee.
const lookAhead = 32

// inTurn has some of the waiting pods by priority and then by age. Once a namespace has a guarantee, pods within
// theirs come first, and of equal priorities that of the namespace which has borrowed least. That changes with
// each pod that gets room.
func (r *pass) inTurn(ctx context.Context, takesPart func(*Pod) bool) iter.Seq[*Pod] {
	var first, waiting, last []*Pod
	for _, pod := range r.Waiting {
		switch {
		case !takesPart(pod):
		case r.replaces[pod.UID] == v1alpha2.VictimMoved:
			first = append(first, pod)
		case r.replacesIdle(pod):
			last = append(last, pod)
		default:
			waiting = append(waiting, pod)
		}
	}
	slices.SortFunc(first, r.largestFirst)
	slices.SortFunc(waiting, inLine)
	slices.SortFunc(last, inLine)
	if waiting = slices.Concat(first, waiting, last); r.fleet == nil {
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
	switch {
	case r.replaces[pod.UID] == v1alpha2.VictimMoved:
		q.standing, q.size = replacingMoved, r.replacedSize(pod)
	case r.replacesIdle(pod):
		q.standing = replacingIdle
	case guarantee.Exists() && r.placed < batchSize && ctx.Err() == nil:
		used := account.Total()
		if idle := r.idleCharges[pod.Namespace]; idle != nil {
			used = used.Plus(-1, idle.Total())
		}
		q.standing = r.standingOf(ctx, pods[:min(lookAhead, len(pods))], guarantee, used)
	}
	return q
}

func (r *pass) standingOf(ctx context.Context, pods []*Pod, guarantee quota.Guarantee, used quota.Amounts) int {
	if !guarantee.HasRoom(used, quota.Amounts{quota.Millicores: 1}) && !guarantee.HasRoom(used, quota.Amounts{quota.Memory: 1}) && !guarantee.HasRoom(used, quota.Amounts{quota.VFs: 1}) {
		return borrowing
	}
	for i, pod := range pods {
		w, _ := r.wantOf(ctx, pod)
		if w == nil || r.plans[pod.UID] != nil || len(r.demandOf(ctx, w.shape, w.key).requests) == 0 {
			// It takes no room, and must not keep those behind it from their right.
			if i == 0 {
				return withinGuarantee
			}
			continue
		}
		cost := r.least(r.demandOf(ctx, w.shape, w.key))
		if !guarantee.HasRoom(used, cost) || r.replacesIdle(pod) {
			continue
		}
		// A share may have to open a GPU.
		if cost[quota.GPUs] = max(1, cost[quota.GPUs]); i == 0 && guarantee.HasRoom(used, cost) {
			return withinGuarantee
		}
		return perhapsWithin
	}
	return borrowing
}

func compareQueues(a, b queue) int {
	return cmp.Or(cmp.Compare(a.standing, b.standing), cmp.Compare(b.size, a.size), cmp.Compare(b.pods[0].Priority, a.pods[0].Priority), cmp.Compare(a.over, b.over), inLine(a.pods[0], b.pods[0]))
}
