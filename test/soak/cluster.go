package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/control"
	"github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned"
	"github.com/intelgpudra/intel-gpu-dra/test/soak/observer"
)

const (
	stateDir = ".cluster"
	// The workload has two namespaces. No name occurs in both.
	freeNamespace   = "soak"
	quotaNamespace  = "soak-quota"
	driverNamespace = "intel-gpu-dra"
	checkpointPath  = "var/lib/kubelet/plugins/gpu.intel.com/checkpoint.json"
	requestTimeout  = 20 * time.Second
)

var claimUID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// cluster is the checkout's local cluster.
type cluster struct {
	core  kubernetes.Interface
	gpu   versioned.Interface
	nodes []string
}

func connect() (*cluster, error) {
	entries, err := os.ReadDir(filepath.Join(stateDir, "nodes"))
	if err != nil {
		return nil, fmt.Errorf("find the local cluster, which `make soak` starts: %w", err)
	}
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(stateDir, "kubeconfig"))
	if err != nil {
		return nil, err
	}
	config.QPS, config.Timeout = -1, requestTimeout
	core, coreErr := kubernetes.NewForConfig(config)
	gpu, gpuErr := versioned.NewForConfig(config)
	c := &cluster{core: core, gpu: gpu}
	for _, entry := range entries {
		c.nodes = append(c.nodes, entry.Name())
	}
	return c, errors.Join(coreErr, gpuErr)
}

// onNode returns how the host reaches a node's file: through the first process of the cluster, and
// then that of the node. That costs far less than an exec.
func onNode(node, name string) (string, error) {
	path := "/"
	for _, dir := range []string{stateDir, filepath.Join(stateDir, "nodes", node)} {
		pid, err := os.ReadFile(filepath.Join(dir, "pid"))
		if err != nil {
			return "", err
		}
		path = filepath.Join(path, "proc", strings.TrimSpace(string(pid)), "root")
	}
	return filepath.Join(path, name), nil
}

func withSimulator(ctx context.Context, node string, call func(context.Context, *control.Client) error) error {
	dir, err := onNode(node, "run/gpu-sim")
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return call(ctx, control.NewClient(dir))
}

func machine(ctx context.Context, node string) (status sim.Status, err error) {
	err = withSimulator(ctx, node, func(ctx context.Context, simulator *control.Client) (err error) {
		status, err = simulator.Status(ctx)
		return err
	})
	return status, err
}

// script runs one of hack/cluster's for a node.
func script(ctx context.Context, name, node string, args ...string) error {
	args = append([]string{"--node", node}, args...)
	if out, err := exec.CommandContext(ctx, filepath.Join("hack", "cluster", name), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, out)
	}
	return nil
}

// sample lists the objects anew. A cache could be older than the machines' status, and after the
// API server's death it would be so for up to a minute.
func (c *cluster) sample(ctx context.Context) observer.Sample {
	s := observer.Sample{At: time.Now(), Machines: map[string]sim.Status{}}
	for _, node := range c.nodes {
		if status, err := machine(ctx, node); err == nil {
			s.Machines[node] = status
		}
	}
	pods, podsErr := c.core.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.namespace!=" + driverNamespace})
	claims, claimsErr := c.core.ResourceV1().ResourceClaims("").List(ctx, metav1.ListOptions{})
	if podsErr != nil || claimsErr != nil {
		return s
	}
	s.Objects = &observer.Objects{Pods: map[string]*corev1.Pod{}, Claims: map[string]*resourceapi.ResourceClaim{}}
	for _, pod := range pods.Items {
		s.Objects.Pods[pod.Name] = &pod
	}
	for _, claim := range claims.Items {
		s.Objects.Claims[claim.Name] = &claim
	}
	return s
}

func (c *cluster) records(ctx context.Context, node string) (kept observer.Records, err error) {
	if kept.State, err = c.gpu.GpuV1alpha2().GpuAllocationStates(driverNamespace).Get(ctx, node, metav1.GetOptions{}); err != nil {
		return kept, err
	}
	slices, err := c.core.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return kept, err
	}
	for _, slice := range slices.Items {
		kept.Offers = append(kept.Offers, slice.Spec.Devices...)
	}
	root, err := onNode(node, "")
	if err != nil {
		return kept, err
	}
	if kept.Checkpoint, err = checkpointedClaims(filepath.Join(root, checkpointPath)); err != nil {
		return kept, err
	}
	kept.CDI, err = injectedClaims(filepath.Join(root, "run", "cdi"))
	return kept, err
}

func (c *cluster) plannerRecords(ctx context.Context) (kept observer.PlannerRecords, err error) {
	quota, err := c.gpu.GpuV1alpha2().GpuQuotas(quotaNamespace).Get(ctx, quotaName, metav1.GetOptions{})
	if err != nil {
		return kept, err
	}
	events, err := c.core.CoreV1().Events("").List(ctx, metav1.ListOptions{FieldSelector: "reason=Preempted"})
	if err != nil {
		return kept, err
	}
	kept.Quotas, kept.Preempted = append(kept.Quotas, *quota), sets.New[string]()
	for _, event := range events.Items {
		kept.Preempted.Insert(event.InvolvedObject.Name)
	}
	return kept, nil
}

func checkpointedClaims(file string) (sets.Set[string], error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var stored struct {
		State struct{ Claims, Expected map[string]json.RawMessage }
	}
	err = json.Unmarshal(data, &stored)
	return sets.KeySet(stored.State.Claims).Union(sets.KeySet(stored.State.Expected)), err
}

// injectedClaims returns the claim UID in the name of each CDI file, or else the name.
func injectedClaims(dir string) (sets.Set[string], error) {
	entries, err := os.ReadDir(dir)
	claims := sets.New[string]()
	for _, entry := range entries {
		name := entry.Name()
		// The checkpoint's spare copy is no spec.
		if strings.HasSuffix(name, ".checkpoint") {
			continue
		}
		if uid := claimUID.FindString(name); uid != "" {
			name = uid
		}
		claims.Insert(name)
	}
	return claims, err
}
