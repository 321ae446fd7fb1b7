package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/test/soak/observer"
)

const (
	image = "registry.k8s.io/e2e-test-images/busybox:1.29-2"
	// holdDevices makes the container a tenant of each of its devices, in the simulator's eyes.
	holdDevices = `fd=3
for node in /dev/dri/renderD* /dev/vfio/[0-9]*; do
  if [ -c $node ]; then eval "exec $fd<>$node"; fd=$((fd + 1)); fi
done
`
	// queueTime is how long a pod may be unschedulable before it makes room for another.
	queueTime = 20 * time.Second
)

// job is a pod and its fate.
type job struct {
	name string
	order
	// life is counted from when the pod has run or, if it is hasty, from its creation.
	life            time.Duration
	hasty, forced   bool
	ignoresTerm     bool
	created, ranAt  time.Time
	deleted, exists bool
}

// workload keeps random pods coming and going.
type workload struct {
	options
	cluster  *cluster
	observer *observer.Observer
	random   *rand.Rand
	menu     []order
	// deck is what is left of the shuffled menu, so that a short run has every kind.
	deck []order
	jobs map[string]*job

	created, ran, forceDeleted int
	ranByKind                  map[string]int
	ranByHand                  int
}

func newWorkload(o options, c *cluster, watcher *observer.Observer) *workload {
	random := rand.New(rand.NewPCG(o.seed, 1))
	return &workload{
		options: o, cluster: c, observer: watcher, random: random, menu: newMenu(random),
		jobs: map[string]*job{}, ranByKind: map[string]int{},
	}
}

func (w *workload) nextJob(now time.Time) *job {
	if len(w.deck) == 0 {
		w.deck = shuffled(w.random, w.menu)
	}
	w.created++
	j := &job{
		name: fmt.Sprintf("p%d-%s", w.created, w.deck[0].name), order: w.deck[0], created: now,
		life: between(w.random, 0, 3*time.Second), hasty: w.random.IntN(20) == 0, forced: w.random.IntN(10) == 0, ignoresTerm: w.random.IntN(5) == 0,
	}
	w.deck = w.deck[1:]
	j.want.Priority = shuffled(w.random, priorities())[0]
	// These are the ones that live through faults.
	if w.random.IntN(5) == 0 && !j.hasty {
		j.life = between(w.random, 5*time.Second, 40*time.Second)
	}
	return j
}

func (j *job) pod() *corev1.Pod {
	claim := corev1.PodResourceClaim{Name: "gpu", ResourceClaimTemplateName: &j.order.name}
	if j.want.NamedClaim != "" {
		claim = corev1.PodResourceClaim{Name: "gpu", ResourceClaimName: &j.order.name}
	}
	script := holdDevices + "trap 'exit 0' TERM; sleep 86400 & wait"
	if j.ignoresTerm {
		script = holdDevices + "exec sleep 86400"
	}
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: j.name}, Spec: corev1.PodSpec{
		PriorityClassName:             priorityClass(j.want.Priority),
		AutomountServiceAccountToken:  new(false),
		TerminationGracePeriodSeconds: new(int64(3)),
		ResourceClaims:                []corev1.PodResourceClaim{claim},
		Containers: []corev1.Container{{
			Name: "main", Image: image, Command: []string{"sh", "-c", script},
			Resources: corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: claim.Name}}},
		}},
	}}
}

// account notes which pods have run or gone, and removes those that a fault has left without a device.
func (w *workload) account(ctx context.Context, s observer.Sample) {
	for name, j := range w.jobs {
		if j.ranAt.IsZero() && w.observer.Ran(name) {
			j.ranAt = s.At
			w.ran++
			w.ranByKind[j.kind]++
			if j.byHand {
				w.ranByHand++
			}
		}
		// A creation that seemed to fail can still take effect.
		if s.Objects.Pods[name] != nil {
			j.exists = true
		} else if j.exists || s.At.Sub(j.created) > 2*requestTimeout {
			delete(w.jobs, name)
		}
	}
	for name := range w.observer.Casualties(s) {
		w.remove(ctx, w.jobs[name], false)
	}
}

// churn ends the pods whose time has come, and fills their places.
func (w *workload) churn(ctx context.Context, s observer.Sample) {
	for name, pod := range s.Objects.Pods {
		j := w.jobs[name]
		switch age := s.At.Sub(j.created); {
		case pod.DeletionTimestamp != nil:
			if s.At.Sub(pod.DeletionTimestamp.Time) > w.patience {
				w.observer.Overdue(fmt.Sprintf("pod %s has not ended after %s", name, w.patience))
			}
		case !j.ranAt.IsZero() && s.At.Sub(j.ranAt) >= j.life, j.hasty && age >= j.life:
			w.remove(ctx, j, j.forced)
		case pod.Spec.NodeName == "" && age >= queueTime:
			w.remove(ctx, j, false)
		case j.ranAt.IsZero() && age > w.patience:
			w.observer.Overdue(fmt.Sprintf("pod %s has not got its devices after %s", name, w.patience))
		}
	}
	for len(w.jobs) < w.inFlight {
		j := w.nextJob(s.At)
		w.jobs[j.name] = j
		w.observer.Expect(j.name, j.want)
		if _, err := w.cluster.core.CoreV1().Pods(j.want.Namespace).Create(ctx, j.pod(), metav1.CreateOptions{}); err != nil {
			log.Printf("Creating pod %s failed: %v", j.name, err)
			return
		}
		j.exists = true
	}
}

// remove leaves it to the next sample to try again.
func (w *workload) remove(ctx context.Context, j *job, force bool) {
	if j.deleted {
		return
	}
	var options metav1.DeleteOptions
	if force {
		options.GracePeriodSeconds = new(int64(0))
	}
	w.observer.Deleting(j.name, force, time.Now())
	err := w.cluster.core.CoreV1().Pods(j.want.Namespace).Delete(ctx, j.name, options)
	j.deleted = err == nil || apierrors.IsNotFound(err)
	if err == nil && force {
		w.forceDeleted++
	}
}

func shuffled[T any](random *rand.Rand, items []T) []T {
	result := make([]T, len(items))
	for i, j := range random.Perm(len(items)) {
		result[i] = items[j]
	}
	return result
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
