package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
)

// The reasons of Events about paths that are wrong.
const (
	reasonNotRegistered = "KubeletRootWrong"
	reasonSpecsUnread   = "CDIRootWrong"
)

const (
	// The kubelet looks for new plugins every second.
	registrationPatience = 10 * time.Second

	injectionPoll = 2 * time.Second
	// injectionPatience allows for pulling a large image.
	injectionPatience = 15 * time.Minute
)

func notRegistered(c Config) string {
	return fmt.Sprintf("the kubelet has not registered the plugin under %s; set the Helm value plugin.kubeletRoot to the kubelet's --root-dir", c.KubeletRoot)
}

// noteRegistration sees the kubelet's verdict go by. The library has only a getter for it, which is
// not safe to call while it serves.
func (e *environment) noteRegistration(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if verdict, ok := request.(*registerapi.RegistrationStatus); ok {
		e.update(func(f *facts) {
			f.registered, f.rejection = f.registered || verdict.GetPluginRegistered(), verdict.GetError()
		})
	}
	return handle(ctx, request)
}

// awaitRegistration returns once the kubelet has accepted the plugin, or ctx has ended. If that takes
// long, it says what may be wrong.
func (e *environment) awaitRegistration(ctx context.Context) {
	var explaining sync.WaitGroup
	defer explaining.Wait()
	waiting, over := context.WithCancel(ctx)
	defer over()
	explaining.Go(func() {
		select {
		case <-e.Clock.After(registrationPatience):
		case <-waiting.Done():
			return
		}
		current, _ := e.read()
		message := strings.TrimSuffix(notRegistered(e.Config)+"; "+current.rejection, "; ")
		e.warn(reasonNotRegistered, message)
		// The status is that of the plugin at work, if there is one.
		if e.awaitFacts(waiting, hasReached) && e.meetingPlace().AwaitVacancy(waiting) == nil {
			_ = e.persist(waiting, func(ctx context.Context) error { return allocationState{e}.open(ctx, message) })
		}
	})
	e.awaitFacts(ctx, func(f facts) bool { return f.registered })
}

// injectionCheck finds out whether the runtime reads our CDI directory. Only a pod's status tells,
// so it follows one pod at a time, until one has started.
type injectionCheck struct {
	pods   chan following
	proven atomic.Bool
}

type following struct {
	pod      corev1.ObjectReference
	claimUID string
}

func newInjectionCheck(ctx context.Context, env *environment) *injectionCheck {
	c := &injectionCheck{pods: make(chan following, 1)}
	go func() {
		for !c.proven.Load() {
			select {
			case next := <-c.pods:
				c.follow(ctx, env, next)
			case <-ctx.Done():
				return
			}
		}
	}()
	return c
}

// offer never blocks.
func (c *injectionCheck) offer(claim *resourceapi.ResourceClaim) {
	if pods := ledger.PodsOf(claim); len(pods) > 0 {
		select {
		case c.pods <- following{pods[0], string(claim.UID)}:
		default:
		}
	}
}

func (c *injectionCheck) follow(ctx context.Context, env *environment, f following) {
	for began := env.Clock.Now(); env.Clock.Since(began) < injectionPatience; {
		select {
		case <-env.Clock.After(injectionPoll):
		case <-ctx.Done():
			return
		}
		pod, err := env.Clients.Core.CoreV1().Pods(f.pod.Namespace).Get(ctx, f.pod.Name, metav1.GetOptions{})
		if err != nil || pod.UID != f.pod.UID {
			return
		}
		switch unresolved, created := injectionOutcome(pod, f.claimUID); {
		case unresolved:
			env.setTrouble(reasonSpecsUnread, "the container runtime does not find the plugin's CDI specs; "+
				"set the Helm value plugin.cdiRoot to a directory that it reads (cdi_spec_dirs in its configuration)")
			return
		case created:
			env.setTrouble(reasonSpecsUnread, "")
			c.proven.Store(true)
			return
		}
	}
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
