package pods

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/async"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	injectionPoll = 2 * time.Second
	// injectionTimeout allows for pulling a large image.
	injectionTimeout = 15 * time.Minute
)

// CheckCDIRoot finds out whether the runtime reads our CDI directory. Only a pod's status tells, so it
// follows one pod at a time, until one has started. Its result takes each prepared claim, and never blocks.
func CheckCDIRoot(ctx context.Context, client kubernetes.Interface, clock clock.Clock, setFault func(condition, cause string)) func(*resourceapi.ResourceClaim) {
	claims := make(chan *resourceapi.ResourceClaim, 1)
	go func() {
		for {
			select {
			case claim := <-claims:
				unresolved, created := awaitInjection(ctx, client, clock, ledger.PodsOf(claim)[0], string(claim.UID))
				if unresolved {
					setFault(v1alpha2.ConditionCDIRootWrong, "the container runtime does not find the plugin's CDI specs")
				} else if created {
					setFault(v1alpha2.ConditionCDIRootWrong, "")
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return func(claim *resourceapi.ResourceClaim) {
		if len(ledger.PodsOf(claim)) > 0 {
			select {
			case claims <- claim:
			default:
			}
		}
	}
}

// awaitInjection reports neither if the pod goes, or takes too long.
func awaitInjection(ctx context.Context, client kubernetes.Interface, clock clock.Clock, ref corev1.ObjectReference, claimUID string) (unresolved, created bool) {
	for began := clock.Now(); !unresolved && !created && clock.Since(began) < injectionTimeout; {
		_ = async.Pause(ctx, clock, injectionPoll)
		pod, err := client.CoreV1().Pods(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil || pod.UID != ref.UID {
			break
		}
		unresolved, created = injectionOutcome(pod, claimUID)
	}
	return unresolved, created
}

// injectionOutcome reports whether a container lacks the claim's spec, or all have been created.
func injectionOutcome(pod *corev1.Pod, claimUID string) (unresolved, created bool) {
	created = len(pod.Status.ContainerStatuses) > 0
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil && strings.Contains(waiting.Message, "unresolvable") && strings.Contains(waiting.Message, cdi.IDPrefix(claimUID)) {
			return true, false
		}
		created = created && status.ContainerID != ""
	}
	return false, created
}
