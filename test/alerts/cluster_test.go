//go:build integration

// Package alerts tests the alert webhook between a real Alertmanager and a real API server.
package alerts

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	typed "github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned/typed/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/controlplane"
)

const (
	root      = "../.."
	namespace = "intel-gpu-dra"
	node      = "worker-1"
	gpu       = "0000:03:00.0-0x56c0"
)

// cluster is an API server with the chart installed, and one node with one GPU.
type cluster struct {
	*controlplane.ControlPlane
	bin    string
	admin  kube.Clients
	states typed.GpuAllocationStateInterface
}

func newCluster(t *testing.T) *cluster {
	bin, err := filepath.Abs(root + "/bin")
	assert.NoError(t, err)
	plane, err := controlplane.Start(t.Context(), bin, controlplane.Options{APIServerOnly: true})
	assert.NoError(t, err)
	t.Cleanup(plane.Stop)
	admin, err := kube.NewClients(plane.Config())
	assert.NoError(t, err)
	c := &cluster{ControlPlane: plane, bin: bin, admin: admin, states: admin.GPU.GpuV1alpha2().GpuAllocationStates(namespace)}

	c.install(t, "alerts.enabled=true", "alerts.names={Hot,Slow}", "alerts.groups.node={worker-1,worker-2}")
	state := &v1alpha2.GpuAllocationState{ObjectMeta: metav1.ObjectMeta{Name: node}}
	state.Spec.AllocatableDevices = map[string]v1alpha2.AllocatableGpu{gpu: {UID: gpu, Type: "gpu", Model: "0x56c0"}}
	eventually(t, "the CRD is served", func() bool {
		_, err := c.states.Create(t.Context(), state, metav1.CreateOptions{})
		if !apierrors.IsNotFound(err) {
			assert.NoError(t, err)
		}
		return err == nil
	})
	controller := c.kubeconfig(t, "controller")
	eventually(t, "the policy is enforced", func() bool {
		err := tryPatch(t, controller, `{"status":"Ready"}`)
		return apierrors.IsForbidden(err) && tryPatch(t, controller, `{}`) == nil
	})
	return c
}

func (c *cluster) install(t *testing.T, values ...string) {
	args := []string{"upgrade", "--install", "intel-gpu-dra", root + "/deployments/helm/intel-gpu-dra", "--create-namespace", "--namespace", namespace, "--kubeconfig", c.Kubeconfig()}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	run(t, filepath.Join(c.bin, "helm"), args...)
}

// kubeconfig writes the credentials that a component's pod on the node would have.
func (c *cluster) kubeconfig(t *testing.T, component string) string {
	core := c.admin.Core.CoreV1()
	if _, err := core.Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		assert.NoError(t, err)
	}
	request := &authenticationv1.TokenRequest{}
	request.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Node", Name: node}
	request, err := core.ServiceAccounts(namespace).CreateToken(t.Context(), "intel-gpu-dra-"+component, request, metav1.CreateOptions{})
	assert.NoError(t, err)
	config, err := clientcmd.LoadFromFile(c.Kubeconfig())
	assert.NoError(t, err)
	assert.NoError(t, clientcmd.ResolveLocalPaths(config))
	for name := range config.AuthInfos {
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: request.Status.Token}
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	assert.NoError(t, clientcmd.WriteToFile(*config, path))
	return path
}

func (c *cluster) token(t *testing.T) string {
	secret, err := c.admin.Core.CoreV1().Secrets(namespace).Get(t.Context(), "intel-gpu-dra-alert-token", metav1.GetOptions{})
	assert.NoError(t, err)
	return string(secret.Data["token"])
}

func (c *cluster) spec(t *testing.T) v1alpha2.GpuAllocationStateSpec {
	state, err := c.states.Get(t.Context(), node, metav1.GetOptions{})
	assert.NoError(t, err)
	return state.Spec
}

func (c *cluster) patch(t *testing.T, patch string) {
	_, err := c.states.Patch(t.Context(), node, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	assert.NoError(t, err)
}

// tryPatch asks whether a patch would be allowed.
func tryPatch(t *testing.T, kubeconfig, patch string) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	assert.NoError(t, err)
	client, err := typed.NewForConfig(config)
	assert.NoError(t, err)
	_, err = client.GpuAllocationStates(namespace).Patch(t.Context(), node, types.MergePatchType, []byte(patch), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	assert.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return condition(), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}
