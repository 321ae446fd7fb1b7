package plan

import (
	"context"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/quota"
)

// overdueAfter is how long past its grace period a pod is still expected to end. Its node may be dead.
const overdueAfter = time.Minute

// future is the world once the pods that are ending have ended, and each hold's pod has its room. Victims are
// sought there, so that nobody is evicted for room that is coming anyway.
type future struct {
	world
	// kept is what each namespace will still hold, with nothing that is only promised. It is empty unless there are guarantees.
	kept map[string]*quota.Account
	// budgets is by namespace.
	budgets map[string][]*budget
	// searches has the best eviction on each node, for as long as no budget or quota changes.
	searches map[searchKey]*eviction
}

type budget struct {
	selector labels.Selector
	allowed  int32
	// paid has the pods whose eviction it has counted already.
	paid map[string]metav1.Time
}

// foresee makes the future, once in a pass.
func (r *pass) foresee(ctx context.Context) {
	if r.later != nil {
		return
	}
	f := &future{
		world: world{slices.Clone(r.now.nodes), map[string]*quota.Account{}}, kept: map[string]*quota.Account{}, budgets: budgetsOf(r.Budgets), searches: map[searchKey]*eviction{},
	}
	for namespace, account := range r.now.accounts {
		f.accounts[namespace] = account.Clone()
		if l := r.lines[namespace]; l != nil {
			f.accounts[namespace].Add(l.ahead...)
		}
		if r.fleet != nil {
			f.kept[namespace] = account.Clone()
		}
	}
	staying := sets.New[types.UID]()
	for _, pod := range r.Waiting {
		staying.Insert(pod.UID)
	}
	for _, n := range f.nodes {
		for _, pod := range n.pods {
			if len(n.gpus)+len(n.holdings) > 0 && !r.isEnding(pod) {
				staying.Insert(pod.UID)
			}
		}
	}
	for _, planned := range r.plans {
		// A plan may yet fail.
		if i, found := r.indexOf(planned.node); found && r.fleet != nil {
			removeFrom(f.kept, slices.DeleteFunc(slices.Clone(f.nodes[i].holdings), func(held holding) bool { return !held.isOnlyFor(planned.pod) || !isPlanned(held) }))
		}
	}
	holds := r.allHolds()
	for _, held := range holds {
		// Each eviction alone might pass, and the last would then be refused.
		if held.overBudget = !f.withinBudgets(podsOf(held.toEvict())); !held.overBudget {
			f.spendBudgets(podsOf(held.toEvict()))
		}
		for _, victim := range held.victims {
			staying.Delete(victim.UID)
		}
	}
	for i, n := range f.nodes {
		if len(n.gpus)+len(n.holdings) > 0 {
			f.end(i, func(uid types.UID) bool { return !staying.Has(uid) })
		}
	}
	r.later = f
	for _, held := range holds[:len(r.holds)] {
		r.foreseeHold(ctx, held)
	}
}

func (r *pass) isEnding(pod *Pod) bool {
	if pod.DeletionTimestamp == nil || !r.Now.Before(pod.DeletionTimestamp.Add(overdueAfter)) {
		return false
	}
	r.againAt(pod.DeletionTimestamp.Add(overdueAfter))
	return true
}

// foreseeHold checks again that the pod will run, since things may have changed before the hold took effect.
func (r *pass) foreseeHold(ctx context.Context, held *hold) {
	w, near := r.wantOf(ctx, held.pod)
	n := r.later.nodes[held.node]
	if w == nil || held.overBudget || r.plans[held.pod.UID] != nil || !r.wishesOf(held.pod, near).allows(n) {
		return
	}
	onlyHeld := n.clone()
	for gpu, uid := range n.gpus {
		onlyHeld.uses[gpu].blocked = !slices.Contains(held.GPUs, uid)
	}
	ctx, cancel := withSearchLimit(ctx)
	defer cancel()
	devices := r.surely(ctx, n.hardware, r.demandOf(ctx, w.shape, w.key), onlyHeld)
	line := r.lines[held.Namespace]
	if devices != nil && (line == nil || line.hasRoom(r.later.accounts[held.Namespace], chargesOf(devices))) && r.stillGiveWay(ctx, held, w, devices) {
		held.devices, held.guaranteed = devices, r.isWithinGuarantee(held.Namespace, devices)
		r.later.add(held.node, held.pod, w.holdingsOf(devices))
	}
}

func (f *future) end(node int, ends func(types.UID) bool) {
	removeFrom(f.kept, slices.DeleteFunc(f.world.end(node, ends), isPlanned))
}

func isPlanned(held holding) bool { return held.stage == planned }

func budgetsOf(objects []*policyv1.PodDisruptionBudget) map[string][]*budget {
	budgets := map[string][]*budget{}
	for _, object := range objects {
		selector, err := metav1.LabelSelectorAsSelector(object.Spec.Selector)
		if err != nil {
			continue
		}
		b := &budget{selector: selector, paid: object.Status.DisruptedPods}
		if object.Status.ObservedGeneration >= object.Generation {
			b.allowed = object.Status.DisruptionsAllowed
		}
		budgets[object.Namespace] = append(budgets[object.Namespace], b)
	}
	return budgets
}

func (f *future) budgetsOf(pod *Pod) []*budget {
	return slices.DeleteFunc(slices.Clone(f.budgets[pod.Namespace]), func(b *budget) bool {
		_, paid := b.paid[pod.Name]
		return paid || !b.selector.Matches(labels.Set(pod.Labels))
	})
}

// withinBudgets also knows that the Eviction API refuses a pod with two budgets.
func (f *future) withinBudgets(pods []*Pod) bool {
	spent := map[*budget]int32{}
	for _, pod := range pods {
		for i, b := range f.budgetsOf(pod) {
			if spent[b]++; i > 0 || spent[b] > b.allowed {
				return false
			}
		}
	}
	return true
}

func (f *future) spendBudgets(pods []*Pod) {
	for _, pod := range pods {
		for _, b := range f.budgetsOf(pod) {
			b.allowed--
			clear(f.searches)
		}
	}
}
