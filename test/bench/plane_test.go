//go:build bench

package bench

import (
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/test/controlplane"
)

const planningTime = "intel_gpu_dra_planning_duration_seconds_sum"

// plane is an API server with the chart's objects, and none of its programs.
type plane struct {
	cluster
	*controlplane.ControlPlane
}

// startBarePlane has nothing of the driver.
func startBarePlane(b *testing.B) plane {
	control, err := controlplane.Start(b.Context(), binDir, controlplane.Options{APIServerOnly: true})
	assert.NoError(b, err)
	b.Cleanup(control.Stop)
	p := plane{connect(b, control.Config()), control}
	p.must(errorOf(p.Core.CoreV1().ServiceAccounts(tenant).Create(b.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})))
	return p
}

func startPlane(b *testing.B) plane {
	p := startBarePlane(b)
	helm := exec.CommandContext(b.Context(), binDir+"/helm", "install", "dra", "../../deployments/helm/intel-gpu-dra",
		"--create-namespace", "--namespace", driverNamespace, "--no-hooks", "--kubeconfig", p.Kubeconfig())
	if out, err := helm.CombinedOutput(); err != nil {
		b.Fatalf("helm: %v: %s", err, out)
	}
	p.must(errorOf(p.Core.RbacV1().ClusterRoleBindings().Create(b.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "scraper"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "intel-gpu-dra-metrics"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: tenant, Name: "default"}},
	}, metav1.CreateOptions{})))
	return p
}

// kubeconfigOf has the identity of a part of the driver, so that its policies cost what they do in a cluster.
func (p plane) kubeconfigOf(component, node string) string {
	config, err := clientcmd.LoadFromFile(p.Kubeconfig())
	p.must(err)
	p.must(clientcmd.ResolveLocalPaths(config))
	for _, user := range config.AuthInfos {
		user.Impersonate = "system:serviceaccount:" + driverNamespace + ":intel-gpu-dra-" + component
		user.ImpersonateUserExtra = map[string][]string{"authentication.kubernetes.io/node-name": {node}}
	}
	name := filepath.Join(p.b.TempDir(), "kubeconfig")
	p.must(clientcmd.WriteToFile(*config, name))
	return name
}

// startScheduling runs the scheduler, and the controller that makes the claims of pods.
func (p plane) startScheduling() (stop func()) {
	flags := []string{"--kubeconfig", p.Kubeconfig(), "--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=2000"}
	scheduler := p.start(nil, binDir+"/kube-scheduler", flags...)
	manager := p.start(nil, binDir+"/kube-controller-manager", append(flags, "--controllers=resourceclaim-controller")...)
	return func() { scheduler.stop(); manager.stop() }
}

type controller struct {
	process
	address string
}

// startController returns once it leads, and has planned.
func (p plane) startController() controller {
	leases := p.Core.CoordinationV1().Leases(driverNamespace)
	p.must(leases.DeleteCollection(p.b.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	free, err := new(net.ListenConfig).Listen(p.b.Context(), "tcp", "127.0.0.1:0")
	p.must(err)
	p.must(free.Close())
	c := controller{address: free.Addr().String()}
	c.process = p.start(nil, binDir+"/controller", "--namespace", driverNamespace, "--probe-address", c.address, "--kubeconfig", p.kubeconfigOf("controller", "any"))
	p.await("a leader", func() bool { return errorOf(leases.Get(p.b.Context(), names.Controller, metav1.GetOptions{})) == nil })
	p.await("a plan", func() bool {
		c.awaitRest()
		return c.metric(planningTime) > 0
	})
	return c
}

func (c controller) metric(series string) float64 {
	token, err := c.Core.CoreV1().ServiceAccounts(tenant).CreateToken(c.b.Context(), "default", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	c.must(err)
	request, err := http.NewRequestWithContext(c.b.Context(), http.MethodGet, "http://"+c.address+"/metrics", http.NoBody)
	c.must(err)
	request.Header.Set("Authorization", "Bearer "+token.Status.Token)
	response, err := http.DefaultClient.Do(request)
	c.must(err)
	defer func() { _ = response.Body.Close() }()
	assert.Equal(c.b, http.StatusOK, response.StatusCode)
	text, err := io.ReadAll(response.Body)
	c.must(err)
	return c.sumIn(text, series)
}
