//go:build e2e

package framework

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
)

// Component is one of the chart's programs.
type Component string

// The chart's components.
const (
	Controller Component = "controller"
	Plugin     Component = "kubelet-plugin"
	simulator  Component = "simulator"
)

const controllerName = Release + "-" + string(Controller)

func (c *Cluster) podsOf(component Component) ([]corev1.Pod, error) {
	options := metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=" + string(component)}
	if component != Controller {
		options.FieldSelector = "spec.nodeName=" + c.Node
	}
	list, err := c.Core.CoreV1().Pods(DriverNamespace).List(c.Ctx, options)
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (c *Cluster) readyPod(component Component) (ready *corev1.Pod, err error) {
	err = poll("a ready pod of the "+string(component), func() error {
		pods, err := c.podsOf(component)
		if err != nil {
			return err
		}
		for _, pod := range pods {
			if pod.DeletionTimestamp == nil && conditionOf(&pod, corev1.PodReady).Status == corev1.ConditionTrue {
				ready = &pod
				return nil
			}
		}
		return fmt.Errorf("none of %d pods is ready", len(pods))
	})
	return ready, err
}

func (c *Cluster) execIn(component Component, command ...string) (string, error) {
	pod, err := c.readyPod(component)
	if err != nil {
		return "", err
	}
	return c.Kubectl(append([]string{"-n", DriverNamespace, "exec", pod.Name, "-c", string(component), "--"}, command...)...)
}

func (c *Cluster) discover() (inventory discovery.Inventory, err error) {
	out, err := c.execIn(Plugin, "kubelet-plugin", "discover", "-o", "json")
	if err != nil {
		return inventory, err
	}
	return inventory, json.Unmarshal([]byte(out), &inventory)
}

// DriverPod waits for a ready pod of a component.
func (f *Framework) DriverPod(component Component) *corev1.Pod {
	f.t.Helper()
	pod, err := f.readyPod(component)
	f.Must(err)
	return pod
}

// DriverPods returns a component's pods, in any state.
func (f *Framework) DriverPods(component Component) []corev1.Pod {
	f.t.Helper()
	pods, err := f.podsOf(component)
	f.Must(err)
	return pods
}

// DeleteDriverPod starts the deletion of one of the chart's pods, which will be replaced.
func (f *Framework) DeleteDriverPod(pod *corev1.Pod) {
	f.t.Helper()
	f.Must(f.Core.CoreV1().Pods(DriverNamespace).Delete(f.Ctx, pod.Name, metav1.DeleteOptions{}))
}

// Leader waits for a controller to hold the Lease, and returns its pod and its identity, which
// changes with every start.
func (f *Framework) Leader() (pod *corev1.Pod, identity string) {
	f.t.Helper()
	f.Eventually("a leader", func() error {
		lease, err := f.Core.CoordinationV1().Leases(DriverNamespace).Get(f.Ctx, controllerName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		identity = ptr.Deref(lease.Spec.HolderIdentity, "")
		name, _, _ := strings.Cut(identity, "_")
		pod, err = f.Core.CoreV1().Pods(DriverNamespace).Get(f.Ctx, name, metav1.GetOptions{})
		return err
	})
	return pod, identity
}

// StopControllers leaves the cluster without a controller until resume is called or the test ends.
func (f *Framework) StopControllers() (resume func()) {
	f.t.Helper()
	scale, err := f.Core.AppsV1().Deployments(DriverNamespace).GetScale(f.Ctx, controllerName, metav1.GetOptions{})
	f.Must(err)
	resume = sync.OnceFunc(func() { f.scaleControllers(scale.Spec.Replicas) })
	f.t.Cleanup(resume)
	f.scaleControllers(0)
	return resume
}

func (f *Framework) scaleControllers(replicas int32) {
	f.t.Helper()
	_, err := f.Core.AppsV1().Deployments(DriverNamespace).Patch(f.Ctx, controllerName, types.MergePatchType,
		fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{})
	f.Must(err)
	f.Eventually("the controller to scale", func() error {
		pods, err := f.podsOf(Controller)
		return errors.Join(err, Differ("number of pods", int(replicas), len(pods)))
	})
}

// ClientsOf returns clients with a token such as a component has: one that is bound to its pod, and
// so names its node.
func (f *Framework) ClientsOf(component Component) Clients {
	f.t.Helper()
	pod := f.DriverPod(component)
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	token, err := f.Core.CoreV1().ServiceAccounts(DriverNamespace).CreateToken(f.Ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	f.Must(err)
	config := rest.AnonymousClientConfig(f.config)
	config.BearerToken = token.Status.Token
	clients, err := newClients(config)
	f.Must(err)
	return clients
}
