package plugin

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	typedresource "k8s.io/client-go/kubernetes/typed/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
)

// lookahead reads and saves a pod's own claims while the kubelet sets the pod up, which spares Prepare
// the API server and the disk. Such a claim keeps its allocation from the pod's binding to its end. Any
// other can be allocated anew at any time, and is read when the kubelet asks.
type lookahead struct {
	// podBound has room for one signal.
	podBound chan struct{}

	mu sync.Mutex
	// claims has nil for one that was tried, and is of no use or has been taken.
	claims map[types.NamespacedName]*resourceapi.ResourceClaim
}

func newLookahead() *lookahead {
	return &lookahead{podBound: make(chan struct{}, 1), claims: map[types.NamespacedName]*resourceapi.ResourceClaim{}}
}

func (l *lookahead) notePod(pod *corev1.Pod) {
	if hasClaims(pod) {
		select {
		case l.podBound <- struct{}{}:
		default:
		}
	}
}

func (e *environment) lookAhead(ctx context.Context) {
	for {
		current, outdated := e.read()
		pods, _ := e.pods.List(labels.Everything())
		awaited := sets.New[types.NamespacedName]()
		prepared := e.gpus.ClaimNames()
		for uid, reservation := range current.state.Spec.AllocatedClaims {
			if _, done := prepared[uid]; !done {
				awaited.Insert(types.NamespacedName{Namespace: reservation.Namespace, Name: reservation.Name})
			}
		}
		var expected []ledger.Claim
		for name, pod := range e.ahead.keepOnly(ownersOf(awaited, pods)) {
			claim, err := e.Clients.Core.ResourceV1().ResourceClaims(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
			if err == nil && isFinalFor(pod, claim) {
				e.ahead.swap(name, claim)
				expected = append(expected, ledger.ClaimOn(e.NodeName, claim))
			}
		}
		if len(expected) > 0 {
			e.gpus.Expect(expected...)
		}
		select {
		case <-outdated:
		case <-e.ahead.podBound:
		case <-ctx.Done():
			return
		}
	}
}

// ownersOf returns the pod that each of some claims was made for, if that is bound here and waits.
func ownersOf(claims sets.Set[types.NamespacedName], pods []*corev1.Pod) map[types.NamespacedName]*corev1.Pod {
	owners := map[types.NamespacedName]*corev1.Pod{}
	for _, pod := range pods {
		for _, status := range pod.Status.ResourceClaimStatuses {
			if status.ResourceClaimName == nil || pod.Status.Phase != corev1.PodPending {
				continue
			}
			if name := (types.NamespacedName{Namespace: pod.Namespace, Name: *status.ResourceClaimName}); claims.Has(name) {
				owners[name] = pod
			}
		}
	}
	return owners
}

func isFinalFor(pod *corev1.Pod, claim *resourceapi.ResourceClaim) bool {
	return metav1.IsControlledBy(claim, pod) && slices.ContainsFunc(ledger.PodsOf(claim), func(ref corev1.ObjectReference) bool { return ref.UID == pod.UID })
}

// keepOnly forgets all other claims, and returns those that are new.
func (l *lookahead) keepOnly(owners map[types.NamespacedName]*corev1.Pod) map[types.NamespacedName]*corev1.Pod {
	l.mu.Lock()
	defer l.mu.Unlock()
	kept, fresh := map[types.NamespacedName]*resourceapi.ResourceClaim{}, map[types.NamespacedName]*corev1.Pod{}
	for name, pod := range owners {
		claim, tried := l.claims[name]
		if kept[name] = claim; !tried {
			fresh[name] = pod
		}
	}
	l.claims = kept
	return fresh
}

func (l *lookahead) swap(name types.NamespacedName, next *resourceapi.ResourceClaim) *resourceapi.ResourceClaim {
	l.mu.Lock()
	defer l.mu.Unlock()
	claim := l.claims[name]
	l.claims[name] = next
	return claim
}

// aheadClient is the only way to hand a claim to the kubelet plugin library.
type aheadClient struct {
	kubernetes.Interface
	ahead *lookahead
}

type aheadGroup struct {
	typedresource.ResourceV1Interface
	ahead *lookahead
}

type aheadClaims struct {
	typedresource.ResourceClaimInterface
	ahead     *lookahead
	namespace string
}

func (c aheadClient) ResourceV1() typedresource.ResourceV1Interface {
	return aheadGroup{c.Interface.ResourceV1(), c.ahead}
}

func (g aheadGroup) ResourceClaims(namespace string) typedresource.ResourceClaimInterface {
	return aheadClaims{g.ResourceV1Interface.ResourceClaims(namespace), g.ahead, namespace}
}

func (c aheadClaims) Get(ctx context.Context, name string, options metav1.GetOptions) (*resourceapi.ResourceClaim, error) {
	if claim := c.ahead.swap(types.NamespacedName{Namespace: c.namespace, Name: name}, nil); claim != nil {
		return claim, nil
	}
	return c.ResourceClaimInterface.Get(ctx, name, options)
}
