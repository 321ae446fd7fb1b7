//go:build integration

package integration

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/rest"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/test/controlplane"
)

const (
	binDir          = "../../bin"
	chartDir        = "../../deployments/helm/intel-gpu-dra"
	driverNamespace = "intel-gpu-dra"
	gpuAPI          = "/apis/gpu.resource.intel.com/v1alpha2"
	statesPath      = gpuAPI + "/namespaces/" + driverNamespace + "/gpuallocationstates"
)

// cluster is a control plane with the chart installed, and its administrator's clients.
type cluster struct {
	*controlplane.ControlPlane
	kube.Clients
}

func startCluster(ctx context.Context, options controlplane.Options) (*cluster, error) {
	plane, err := controlplane.Start(ctx, binDir, options)
	if err != nil {
		return nil, err
	}
	c := &cluster{plane, clientsFor(plane.Config())}
	if err := c.install(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *cluster) install(ctx context.Context) error {
	if _, err := c.run(ctx, "", "helm", "install", "dra", chartDir, "--create-namespace", "--namespace", driverNamespace,
		"--set", "classes.vfio.enabled=true,classes.vfVFIO.enabled=true,devicePlugin.monitoring.enabled=true,devicePlugin.sharedDevNum=5"); err != nil {
		return err
	}
	// CRDs, roles and policies each take a moment to come into force.
	return poll(ctx, func() error {
		return errors.Join(
			refusedWith("its own node", dryRun(ctx, c.asPlugin("a"), statesPath, gpuObject("GpuAllocationState", "b", ""))),
			refusedWith("its own node", dryRun(ctx, c.asPlugin("a"), slicesPath, sliceObject(names.Driver, "b", "b"))),
		)
	})
}

// run runs helm or kubectl against this cluster, with their caches in its directory.
func (c *cluster) run(ctx context.Context, stdin, tool string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, filepath.Join(binDir, tool), append(args, "--kubeconfig", c.Kubeconfig())...)
	command.Env = []string{"HOME=" + filepath.Dir(c.Kubeconfig())}
	var stderr strings.Builder
	command.Stdin, command.Stderr = strings.NewReader(stdin), &stderr
	stdout, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s", tool, args[0], err, &stderr)
	}
	return string(stdout), nil
}

func (c *cluster) as(user string, extra map[string][]string, through ...*line) kube.Clients {
	return clientsFor(c.configAs(user, extra, through...))
}

func (c *cluster) configAs(user string, extra map[string][]string, through ...*line) *rest.Config {
	config := c.Config()
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Extra: extra}
	for _, l := range through {
		config.Wrap(l.wrap)
	}
	return config
}

func (c *cluster) asController() kube.Clients {
	return c.as(serviceAccount("controller"), nil)
}

// asPlugin has the identity that a pod's token gives on that node.
func (c *cluster) asPlugin(node string, through ...*line) kube.Clients {
	return c.as(serviceAccount("kubelet-plugin"), map[string][]string{"authentication.kubernetes.io/node-name": {node}}, through...)
}

func serviceAccount(component string) string {
	return "system:serviceaccount:" + driverNamespace + ":intel-gpu-dra-" + component
}

func clientsFor(config *rest.Config) kube.Clients {
	clients, err := kube.NewClients(config)
	if err != nil {
		panic(err)
	}
	return clients
}

// uniqueName lets the tests be repeated on one cluster.
func uniqueName(prefix string) string {
	return prefix + "-" + strconv.FormatInt(serial.Add(1), 10)
}

var serial atomic.Int64
