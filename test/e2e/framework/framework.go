//go:build e2e

package framework

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

// Framework is one test's view of the cluster, with a namespace of its own.
//
// When the test ends its pods are deleted. It fails if the simulator has seen a violation, or if a
// reservation, a prepared claim or a CDI file stays behind.
type Framework struct {
	*Cluster
	Namespace string

	t *testing.T
	// id makes names unique across tests: the simulator tells tenants apart by their pod's name.
	id      string
	objects int
	began   metav1.Time
	// undo runs in reverse, once the pods are gone.
	undo         []func() error
	reconfigured bool
}

// Exclusive starts a test that has the node to itself, and so may disturb the driver.
func Exclusive(t *testing.T) *Framework {
	t.Helper()
	f := &Framework{Cluster: cluster, t: t, id: rand.String(5), began: metav1.Now().Rfc3339Copy()}
	f.Namespace = "e2e-" + f.id
	if f.local {
		earlier := len(f.Simulator().Status().Violations)
		t.Cleanup(func() {
			for _, violation := range f.Simulator().Status().Violations[earlier:] {
				t.Errorf("The simulator saw a violation: %s", violation)
			}
		})
	}
	_, err := f.Core.CoreV1().Namespaces().Create(f.Ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}}, metav1.CreateOptions{})
	f.Must(err)
	t.Cleanup(f.cleanUp)
	f.Eventually("the namespace's service account", func() error {
		_, err := f.Core.CoreV1().ServiceAccounts(f.Namespace).Get(f.Ctx, "default", metav1.GetOptions{})
		return err
	})
	return f
}

// Parallel starts a test that runs beside others, with a GPU of its own for each model given. Its
// claims must keep to those GPUs.
func Parallel(t *testing.T, models ...Model) (*Framework, []GPU) {
	t.Helper()
	t.Parallel()
	gpus, err := pool.take(models)
	assert.NoError(t, err)
	t.Cleanup(func() { pool.giveBack(gpus) })
	return Exclusive(t), gpus
}

// AllowAdminAccess labels the test's namespace as an admin would for a monitor.
func (f *Framework) AllowAdminAccess() {
	f.t.Helper()
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:"true"}}}`, resourceapi.DRAAdminNamespaceLabelKey)
	_, err := f.Core.CoreV1().Namespaces().Patch(f.Ctx, f.Namespace, types.MergePatchType, patch, metav1.PatchOptions{})
	f.Must(err)
}

func (f *Framework) newMeta(kind string) metav1.ObjectMeta {
	f.objects++
	return metav1.ObjectMeta{Name: fmt.Sprintf("%s-%d-%s", kind, f.objects, f.id)}
}

func (f *Framework) cleanUp() {
	if f.t.Failed() {
		f.logState()
	}
	err := f.deletePods()
	for _, undo := range slices.Backward(f.undo) {
		err = errors.Join(err, undo())
	}
	err = errors.Join(err,
		poll("the test's claims to leave no trace", f.checkReleased),
		f.Core.CoreV1().Namespaces().Delete(f.Ctx, f.Namespace, metav1.DeleteOptions{}))
	if err != nil {
		f.t.Error(err)
	}
}

func (f *Framework) deletePods() error {
	pods := f.Core.CoreV1().Pods(f.Namespace)
	if err := errors.Join(
		f.Core.AppsV1().ReplicaSets(f.Namespace).DeleteCollection(f.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
		pods.DeleteCollection(f.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
	); err != nil {
		return err
	}
	return poll("the test's pods to go", func() error {
		list, err := pods.List(f.Ctx, metav1.ListOptions{})
		if err == nil && len(list.Items) > 0 {
			return fmt.Errorf("pod %s is still there", list.Items[0].Name)
		}
		return err
	})
}

func (f *Framework) logState() {
	for _, args := range [][]string{
		{"-n", f.Namespace, "get", "pods,resourceclaims,gpuclaimparameters", "-o", "wide"},
		{"-n", f.Namespace, "events"},
		{"-n", DriverNamespace, "get", "gpuallocationstates", f.Node, "-o", "jsonpath={.spec}"},
		{"-n", DriverNamespace, "logs", "-l", "app.kubernetes.io/name=intel-gpu-dra", "--prefix", "--tail", "15"},
	} {
		out, err := f.Kubectl(args...)
		if err != nil {
			out = err.Error()
		}
		f.t.Logf("kubectl %s\n%s", strings.Join(args, " "), out)
	}
}
