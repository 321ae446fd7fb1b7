//go:build e2e

// Package framework drives a cluster that has the driver installed, as its users and admins would.
//
// A suite calls [Main], and each test starts with [Exclusive] or [Parallel]. Methods end the test
// if they fail. Those named Await or Expect wait for their condition.
//
// KUBECONFIG must name the cluster, and kubectl and helm must be in PATH. Only [Simulator],
// [LocalNode], [Parallel] and [Framework.Configure] need the local cluster.
package framework

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
	"github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned"
)

const (
	// DriverNamespace holds the chart's objects and the GpuAllocationStates.
	DriverNamespace = "intel-gpu-dra"
	// Release is the name of the Helm release.
	Release = "intel-gpu-dra"
	// commandTimeout is longer than helm's own, so that helm gets to say what it waited for.
	commandTimeout = 5 * time.Minute
)

// Clients talk to the API server as one user.
type Clients struct {
	Core kubernetes.Interface
	GPU  versioned.Interface
}

func newClients(config *rest.Config) (Clients, error) {
	core, coreErr := kubernetes.NewForConfig(config)
	gpu, gpuErr := versioned.NewForConfig(config)
	return Clients{Core: core, GPU: gpu}, errors.Join(coreErr, gpuErr)
}

// Cluster is what all tests share. Its clients are an admin's.
type Cluster struct {
	Clients
	// Ctx outlasts a test's own context, which ends before the cleanup.
	Ctx context.Context
	// Node is where every test pod runs.
	Node string
	// Root is the directory of the checkout.
	Root string

	kubeconfig string
	config     *rest.Config
	// local is true for the checkout's own cluster, with its simulator.
	local bool
}

func connect() (*Cluster, error) {
	c := &Cluster{Ctx: context.Background(), kubeconfig: os.Getenv("KUBECONFIG")}
	if c.kubeconfig == "" {
		return nil, errors.New("KUBECONFIG is not set; run `make e2e`, or name the cluster to test")
	}
	module, err := c.run("", "go", "env", "GOMOD")
	if err != nil {
		return nil, err
	}
	c.Root = filepath.Dir(strings.TrimSpace(module))
	c.local = sameFile(c.kubeconfig, filepath.Join(c.Root, ".cluster", "kubeconfig"))

	if c.config, err = clientcmd.BuildConfigFromFlags("", c.kubeconfig); err != nil {
		return nil, err
	}
	c.config.QPS, c.config.Timeout = -1, time.Minute
	if c.Clients, err = newClients(c.config); err != nil {
		return nil, err
	}
	return c, poll("a node with GPUs", c.chooseNode)
}

func (c *Cluster) chooseNode() error {
	states, err := c.GPU.GpuV1alpha2().GpuAllocationStates(DriverNamespace).List(c.Ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, state := range states.Items {
		if state.Status == api.GpuAllocationStateStatusReady && len(state.Spec.AllocatableDevices) > 0 {
			c.Node = state.Name
			return nil
		}
	}
	return errors.New("no GpuAllocationState is Ready and lists a GPU")
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// run returns a program's standard output.
func (c *Cluster) run(stdin, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(c.Ctx, commandTimeout)
	defer cancel()
	var stderr strings.Builder
	command := exec.CommandContext(ctx, program, args...)
	command.Stdin, command.Stderr = strings.NewReader(stdin), &stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w: %s%s", program, strings.Join(args, " "), err, out, stderr.String())
	}
	return string(out), nil
}

// Kubectl runs kubectl as an admin.
func (c *Cluster) Kubectl(args ...string) (string, error) {
	return c.run("", "kubectl", append([]string{"--kubeconfig", c.kubeconfig}, args...)...)
}
