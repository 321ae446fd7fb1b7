package kubectlgpu

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/kubectlgpu/diagnose"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// observation fills a diagnose.Cluster. What the user may not read is noted there, and is no error.
type observation struct {
	diagnose.Cluster
	err error
}

// got reports whether a read has succeeded. One that finds nothing has not, and is no error either.
func (o *observation) got(what diagnose.Source, err error) bool {
	if apierrors.IsForbidden(err) {
		o.Unread = append(o.Unread, what)
	} else if !apierrors.IsNotFound(err) && !errors.Is(err, errNotInstalled) && o.err == nil {
		o.err = err
	}
	return err == nil
}

// observe reads what both why and doctor need.
func (a *app) observe(ctx context.Context, c cluster) *observation {
	o, all, resources := &observation{Cluster: diagnose.Cluster{Now: a.clock.Now(), DriverNamespace: c.namespace}}, metav1.ListOptions{}, c.Core.ResourceV1()
	if states, err := c.states(ctx); o.got(diagnose.SourceStates, err) {
		o.States = states
	}
	if lease, err := c.Core.CoordinationV1().Leases(c.namespace).Get(ctx, names.Controller, metav1.GetOptions{}); o.got(diagnose.SourceLease, err) {
		o.Lease = lease
	}
	if list, err := c.Core.CoreV1().Nodes().List(ctx, all); o.got(diagnose.SourceNodes, err) {
		o.Nodes = pointers(list.Items)
	}
	if list, err := resources.DeviceClasses().List(ctx, all); o.got(diagnose.SourceClasses, err) {
		o.Classes = pointers(list.Items)
	}
	if list, err := c.GPU.GpuV1alpha2().GpuClassParameters().List(ctx, all); o.got(diagnose.SourceClassParameters, err) {
		o.ClassParameters = pointers(list.Items)
	}
	if list, err := resources.ResourceSlices().List(ctx, all); o.got(diagnose.SourceSlices, err) {
		o.Slices = pointers(list.Items)
	}
	if list, err := resources.DeviceTaintRules().List(ctx, all); o.got(diagnose.SourceTaintRules, err) {
		o.TaintRules = pointers(list.Items)
	}
	return o
}

func (o *observation) addWorkload(ctx context.Context, c cluster, pod *corev1.Pod) diagnose.Workload {
	w, all, resources := diagnose.Workload{Pod: pod}, metav1.ListOptions{}, c.Core.ResourceV1()
	if list, err := resources.ResourceClaims("").List(ctx, all); o.got(diagnose.SourceAllClaims, err) {
		w.Claims = pointers(list.Items)
	} else if list, err := resources.ResourceClaims(pod.Namespace).List(ctx, all); err == nil {
		w.Claims = pointers(list.Items)
	} else {
		o.err = errors.Join(o.err, err)
	}
	if list, err := resources.ResourceClaimTemplates(pod.Namespace).List(ctx, all); o.got(diagnose.SourceTemplates, err) {
		w.Templates = pointers(list.Items)
	}
	if list, err := c.GPU.GpuV1alpha2().GpuClaimParameters(pod.Namespace).List(ctx, all); o.got(diagnose.SourceParameters, err) {
		w.Parameters = pointers(list.Items)
	}
	if list, err := c.Core.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(pod.UID)}); o.got(diagnose.SourceEvents, err) {
		w.Events = list.Items
	}
	return w
}

func (o *observation) addInstallation(ctx context.Context, c cluster) (i diagnose.Installation) {
	if info, err := c.Core.Discovery().ServerVersionWithContext(ctx); o.got(diagnose.SourceVersion, err) {
		i.Kubernetes = info.GitVersion
	}
	ours := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=intel-gpu-dra"}
	if list, err := c.Core.CoreV1().Pods(c.namespace).List(ctx, ours); o.got(diagnose.SourceDriverPods, err) {
		i.Pods = pointers(list.Items)
	}
	return i
}
