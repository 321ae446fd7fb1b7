//go:build bench

package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan/plantest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	replayNodes, replayGPUs, replayCPUs = 100, 4, 64

	// These latencies are modelled. The scheduler and the planner take turns, and a turn is twice the slowest
	// reservation that BenchmarkFleet measures.
	turnTime = 200 * time.Millisecond
	// teardownTime is from a pod's last process to its devices being free.
	teardownTime = time.Second
	// These are the scheduler's, for a pod whose allocation a quota has refused.
	firstBackoff, longestBackoff = time.Second, 10 * time.Second
)

// replayPod is a pod from its creation until it is gone.
type replayPod struct {
	name string
	team
	ask
	node *replayNode
	// goneAt is set once it is ending.
	goneAt time.Time

	// The scheduler tries it again at retryAt if that is set, and otherwise once room has been freed since triedAt.
	triedAt, retryAt time.Time
	backoff          time.Duration
	// owedSince is since when it has waited within its guarantee while another team borrows.
	owedSince time.Time
}

func (p *replayPod) isEnding() bool { return !p.goneAt.IsZero() }
func (p *replayPod) runs() bool     { return p.node != nil && !p.isEnding() }

type replayNode struct {
	name string
	// taken is in millicores.
	taken int
	// fits has the allocator's answers since the node last changed.
	fits map[ask]bool
	// leftAt has when a pod of each team last left.
	leftAt map[team]time.Time
}

// replay is the real planner and Kubernetes' allocator on a virtual clock, with a model of the scheduler's queue
// and of the kubelets.
type replay struct {
	*plantest.Cluster
	nodes  []*replayNode
	byName map[string]*replayNode
	// pods is by age.
	pods    []*replayPod
	created int
	// freedAt is when a pod last left, or a hold changed.
	freedAt time.Time

	// longestWait is beyond the grace period, and waited says whose it was.
	longestWait time.Duration
	waited      string
}

func newReplay(b *testing.B, quotaOf func(team) v1alpha2.GpuQuotaSpec) *replay {
	r := &replay{Cluster: plantest.New(b), byName: map[string]*replayNode{}}
	r.Now = r.Now.Truncate(24 * time.Hour).UTC()
	for i := range replayNodes {
		n := &replayNode{name: nodeName(i), fits: map[ask]bool{}, leftAt: map[team]time.Time{}}
		r.nodes, r.byName[n.name] = append(r.nodes, n), n
		r.AddNode(n.name, fmt.Sprint("arc-pro-b60:", replayGPUs), replayCPUs)
	}
	for _, t := range teams {
		r.Quotas = append(r.Quotas, &v1alpha2.GpuQuota{ObjectMeta: metav1.ObjectMeta{Namespace: t.name, Name: t.name}, Spec: quotaOf(t)})
	}
	return r
}

func (r *replay) create(t team, a ask) *replayPod {
	r.created++
	p, now := &replayPod{name: fmt.Sprintf("%s-%05d", t.name, r.created), team: t, ask: a}, r.Now
	r.AddPod(p.name, func(pod *corev1.Pod) {
		pod.Namespace, pod.CreationTimestamp, pod.Spec.TerminationGracePeriodSeconds = t.name, metav1.NewTime(now), new(int64(t.grace.Seconds()))
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(a.cpus, resource.DecimalSI)}
	}, a.parameters())
	// AddPod takes a second.
	r.Now, r.pods = now, append(r.pods, p)
	return p
}

// stop lets a pod take all of a grace period.
func (r *replay) stop(p *replayPod, grace time.Duration) {
	if p.goneAt = r.Now.Add(grace + teardownTime); p.node == nil {
		p.goneAt = r.Now
	}
	r.Update(p.name, func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(r.Now.Add(grace))) })
}

// runUntil jumps over the time in which nothing happens. It calls evicted for each victim.
func (r *replay) runUntil(end time.Time, evicted func(victim *replayPod)) {
	for r.Now.Before(end) {
		r.removeEnded()
		r.noteOwed()
		r.Now = r.Now.Add(turnTime)
		r.schedule()
		r.Now = r.Now.Add(turnTime)
		result := r.Plan()
		for _, change := range result.Holds {
			clear(r.byName[change.Node].fits)
			r.freedAt = r.Now
		}
		for _, eviction := range result.Evictions {
			for _, victim := range eviction.Victims {
				p := r.pods[slices.IndexFunc(r.pods, func(p *replayPod) bool { return p.name == victim.Name })]
				r.stop(p, p.grace)
				evicted(p)
			}
		}
		if !r.HasChanged() {
			r.Now = r.nextEvent(end, result.Again)
		}
	}
}

func (r *replay) nextEvent(next, again time.Time) time.Time {
	note := func(when time.Time) {
		if !when.IsZero() && when.Before(next) {
			next = when
		}
	}
	note(again)
	for _, p := range r.pods {
		note(p.goneAt)
		note(p.retryAt)
	}
	return slices.MaxFunc([]time.Time{r.Now, next}, time.Time.Compare)
}

func (r *replay) removeEnded() {
	r.pods = slices.DeleteFunc(r.pods, func(p *replayPod) bool {
		if !p.isEnding() || r.Now.Before(p.goneAt) {
			return false
		}
		claim := *r.Pods[p.name].Spec.ResourceClaims[0].ResourceClaimName
		r.End(p.name)
		delete(r.Claims, claim)
		if n := p.node; n != nil {
			n.taken, n.leftAt[p.team], r.freedAt = n.taken-p.size(), r.Now, r.Now
			clear(n.fits)
		}
		r.endWait(p)
		return true
	})
}

// schedule comes before the planner has seen that room is free, as it may in a cluster.
func (r *replay) schedule() {
	for _, p := range r.pods {
		isDue := !r.Now.Before(p.retryAt) && (!p.retryAt.IsZero() || !r.freedAt.Before(p.triedAt))
		if p.node != nil || !isDue || len(r.Pods[p.name].Spec.SchedulingGates) > 0 {
			continue
		}
		p.triedAt, p.retryAt = r.Now, time.Time{}
		switch n := r.findNode(p); {
		case n == nil:
			p.backoff = 0
			r.refuse(p, corev1.PodReasonUnschedulable)
		case !slices.Contains(r.Quotas[slices.Index(teams, p.team)].Status.AdmittedPods, r.Pods[p.name].UID):
			p.backoff = min(longestBackoff, max(firstBackoff, 2*p.backoff))
			p.retryAt = r.Now.Add(p.backoff)
			r.refuse(p, corev1.PodReasonSchedulerError)
		default:
			r.Try(p.name, n.name)()
			p.node, n.taken = n, n.taken+p.size()
			clear(n.fits)
			r.endWait(p)
		}
	}
}

func (r *replay) findNode(p *replayPod) *replayNode {
	fits := func(n *replayNode) bool {
		if n == nil || n.taken+p.size() > replayGPUs*wholeGPU {
			return false
		}
		if _, holds := r.Nodes[n.name].State.Spec.Holds[p.name]; holds {
			return r.Try(p.name, n.name) != nil
		}
		if _, known := n.fits[p.ask]; !known {
			n.fits[p.ask] = r.Try(p.name, n.name) != nil
		}
		return n.fits[p.ask]
	}
	if nominated := r.byName[r.Pods[p.name].Status.NominatedNodeName]; fits(nominated) {
		return nominated
	}
	if i := slices.IndexFunc(r.nodes, fits); i >= 0 {
		return r.nodes[i]
	}
	return nil
}

func (r *replay) refuse(p *replayPod, reason string) {
	if pod := r.Pods[p.name]; plan.ConditionOf(pod, corev1.PodScheduled).Reason != reason {
		r.Update(p.name, func(pod *corev1.Pod) {
			pod.Status = corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: reason}}}
		})
	}
}

// noteOwed keeps its own books, and does not ask the planner. A pod is within its guarantee if it is so
// together with its team's pods that have a node, or wait ahead of it.
func (r *replay) noteOwed() {
	used := map[team]int{}
	for _, p := range r.pods {
		if p.node != nil {
			used[p.team] += p.size()
		}
	}
	borrows := slices.ContainsFunc(teams, func(t team) bool { return used[t] > t.quota })
	for _, p := range r.pods {
		if p.node != nil {
			continue
		}
		if used[p.team] += p.size(); !borrows || used[p.team] > p.quota {
			r.endWait(p)
		} else if p.owedSince.IsZero() {
			p.owedSince = r.Now
		}
	}
}

// endWait allows for one grace period: the longest of the pods that have left its node meanwhile.
func (r *replay) endWait(p *replayPod) {
	if p.owedSince.IsZero() {
		return
	}
	var grace time.Duration
	for _, t := range teams {
		if slices.ContainsFunc(r.nodes, func(n *replayNode) bool { return (p.node == nil || p.node == n) && n.leftAt[t].After(p.owedSince) }) {
			grace = max(grace, t.grace)
		}
	}
	if wait := r.Now.Sub(p.owedSince) - grace; wait > r.longestWait {
		r.longestWait, r.waited = wait, fmt.Sprintf(" (%s, from %s, beyond %s)", p.name, p.owedSince.Format(time.TimeOnly), grace)
	}
	p.owedSince = time.Time{}
}
