package plugin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
)

const (
	reasonOrphan = "ForceDeletedPodRuns"
	// orphanPatience lets a runtime reap a container that has just ended. The kubelet asks again only
	// 10 s after a refusal.
	orphanPatience = 2 * time.Second
	orphanPoll     = 100 * time.Millisecond
)

// orphans remembers the pods that were deleted before they had ended.
//
// Every minute the kubelet unprepares the claims of pods that it no longer finds in the API server,
// even while their containers run out a grace period.
type orphans struct {
	mu sync.Mutex
	// byClaim is by the UID of a prepared claim.
	byClaim map[string]fdinfo.Pods
	// earlier names the claims from before this plugin's start, whose pods may have gone unseen.
	earlier sets.Set[string]
	// witnessed names the pods that this plugin saw deleted, and that could then still open a GPU.
	witnessed sets.Set[string]
}

func (o *orphans) start(prepared sets.Set[string]) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.earlier = prepared
}

// mayBeUnseen reports whether a claim may have orphans that are not on record, and returns all that are.
func (o *orphans) mayBeUnseen(claim string) (may bool, seen []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, pods := range o.byClaim {
		seen = slices.AppendSeq(seen, maps.Values(pods))
	}
	return o.earlier.Has(claim), append(seen, o.witnessed.UnsortedList()...)
}

// witness keeps a pod that was seen to go from counting as a stranger. Those that have ended are dropped.
func (o *orphans) witness(pod string, running sets.Set[string]) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.witnessed = o.witnessed.Clone().Insert(pod).Intersection(running)
}

func (o *orphans) add(claim string, pod fdinfo.Pods) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byClaim[claim] == nil {
		o.byClaim[claim] = fdinfo.Pods{}
	}
	maps.Copy(o.byClaim[claim], pod)
}

func (o *orphans) of(claim string) fdinfo.Pods {
	o.mu.Lock()
	defer o.mu.Unlock()
	return maps.Collect(maps.All(o.byClaim[claim]))
}

func (o *orphans) forget(claim string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.byClaim, claim)
	o.earlier.Delete(claim)
}

func (e *environment) noteDeletion(pod *corev1.Pod) {
	select {
	case <-e.calls.opened:
	default:
		return
	}
	if slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.State.Running != nil }) {
		if running, err := e.Procfs.PodsWithGPUs(); err == nil {
			e.orphans.witness(cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID)), running)
		}
	}
	if !hasClaims(pod) {
		return
	}
	// Kubernetes' garbage collector calls a pod failed before it deletes it, whatever still runs.
	failed := pod.Status.Phase == corev1.PodFailed
	if failed {
		pod = pod.DeepCopy()
		pod.Status.Phase = corev1.PodRunning
	}
	tenants, cgroupNames := e.preparedClaims().Tenants([]*corev1.Pod{pod})
	if failed {
		if running, err := e.Procfs.Running(cgroupNames); err == nil && len(running) == 0 {
			return
		}
	}
	for _, tenant := range tenants {
		for _, device := range tenant.Devices {
			e.orphans.add(device.ClaimUID, cgroupNames)
		}
	}
}

// deletedPods returns the pods of a claim that the API server no longer has. The checkpoint names
// those of the first Prepare, which may have gone while no plugin watched. While the API server is
// away they all count as gone, which holds up none whose containers have ended.
func (e *environment) deletedPods(claim string, pods []*corev1.Pod) fdinfo.Pods {
	gone := e.orphans.of(claim)
	for _, uid := range e.gpus.PodsOf(claim) {
		if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return string(pod.UID) == uid }) {
			gone[uid] = uid
		}
	}
	return gone
}

// checkNoStranger fails while a pod has a GPU that neither the API server nor this plugin knows of. It
// may have any claim from before this plugin's start.
func (e *environment) checkNoStranger(claim string) error {
	may, seen := e.orphans.mayBeUnseen(claim)
	if !may {
		return nil
	}
	strangers, err := e.Procfs.PodsWithGPUs()
	if err != nil {
		return err
	}
	pods, _ := e.pods.List(labels.Everything())
	for _, pod := range pods {
		strangers.Delete(string(pod.UID), pod.Annotations[corev1.MirrorPodAnnotationKey])
	}
	if strangers.Delete(seen...); len(strangers) > 0 {
		return fmt.Errorf("pod %s still runs, was force-deleted while no plugin watched, and may have them", sets.List(strangers)[0])
	}
	return nil
}

// unprepare refuses while a force-deleted pod that had the claim still has a process. For one that only
// may have had it, it keeps the devices but lets the kubelet's pods end.
func (e *environment) unprepare(ctx context.Context, claim string) error {
	pods, _ := e.pods.List(labels.Everything())
	if err := e.awaitEnd(ctx, claim, e.deletedPods(claim, pods), orphanPatience); err != nil {
		return err
	}
	if e.checkNoStranger(claim) == nil {
		e.orphans.forget(claim)
		return e.gpus.Unprepare(claim)
	}
	e.gpus.Disown(claim)
	return nil
}

// checkEnded has no word from the kubelet that the claim's pods have ended, and so looks for them all.
func (e *environment) checkEnded(ctx context.Context, claim string) error {
	pods := e.orphans.of(claim)
	for _, uid := range e.gpus.PodsOf(claim) {
		pods[uid] = uid
	}
	if err := e.awaitEnd(ctx, claim, pods, 0); err != nil {
		return err
	}
	err := e.checkNoStranger(claim)
	if err != nil && e.pods.synced() {
		e.warnKept(claim, err)
	}
	return err
}

func (e *environment) warnKept(claim string, why error) {
	e.warn(reasonOrphan, fmt.Sprintf("Claim %s keeps its devices: %v", e.gpus.ClaimNames()[claim], why))
}

// awaitEnd fails if one of a claim's pods keeps a process for longer than some time.
func (e *environment) awaitEnd(ctx context.Context, claim string, pods fdinfo.Pods, patience time.Duration) error {
	for began := e.Clock.Now(); len(pods) > 0; {
		running, err := e.Procfs.Running(pods)
		if err != nil || len(running) == 0 {
			return err
		}
		if e.Clock.Since(began) >= patience {
			err = fmt.Errorf("pod %s was force-deleted, and still runs", running[0])
			e.warnKept(claim, err)
			return err
		}
		select {
		case <-e.Clock.After(orphanPoll):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}
