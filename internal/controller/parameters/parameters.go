// Package parameters keeps a ResourceClaimTemplate, and if it is shareable a ResourceClaim, in step
// with each GpuClaimParameters.
package parameters

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	coreinformers "k8s.io/client-go/informers/core/v1"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/catalog"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/generate"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	gpuinformers "github.com/intelgpudra/intel-gpu-dra/pkg/generated/informers/externalversions/gpu/v1alpha2"
)

// Reconciler reconciles GpuClaimParameters.
type Reconciler struct {
	Clients  kube.Clients
	Events   record.EventRecorder
	Reporter generate.Reporter
	Catalog  *catalog.Catalog

	Parameters     gpuinformers.TypedGpuClaimParametersInformer
	States         gpuinformers.TypedGpuAllocationStateInformer
	Classes        resourceinformers.TypedDeviceClassInformer
	Claims         resourceinformers.TypedResourceClaimInformer
	Templates      resourceinformers.TypedResourceClaimTemplateInformer
	Namespaces     coreinformers.TypedNamespaceInformer
	ResourceQuotas coreinformers.TypedResourceQuotaInformer
	// WaitingPods has only those that are not scheduled.
	WaitingPods coreinformers.TypedPodInformer

	// lookups has, by the UID of a claim that is being renewed, its pod's version before that began.
	lookups *utilcache.Expiring
}

// Class implements compile.Cluster.
func (r *Reconciler) Class(name string) *resourceapi.DeviceClass {
	class, _ := r.Classes.Lister().Get(name)
	return class
}

func (r *Reconciler) template(namespace, name string) *resourceapi.ResourceClaimTemplate {
	template, _ := r.Templates.Lister().ResourceClaimTemplates(namespace).Get(name)
	return template
}

// GPUs implements compile.Cluster.
func (r *Reconciler) GPUs() []v1alpha2.AllocatableGpu {
	var gpus []v1alpha2.AllocatableGpu
	states, _ := r.States.Lister().List(labels.Everything())
	for _, state := range states {
		gpus = slices.AppendSeq(gpus, maps.Values(state.Spec.AllocatableDevices))
	}
	return gpus
}

func (r *Reconciler) whyWholeOnly() string {
	states, _ := r.States.Lister().List(labels.Everything())
	return whyWholeOnly(states...)
}

// Reconcile takes the name of a GpuClaimParameters.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	params, _ := r.Parameters.Lister().GpuClaimParameters(request.Namespace).Get(request.Name)
	if params == nil || params.DeletionTimestamp != nil {
		// The garbage collector removes what was generated.
		r.Reporter.Forget(request)
		return reconcile.Result{}, nil
	}
	summary, outcome := r.generate(ctx, params)
	result, err := r.Reporter.Report(params, params.Status, summary, outcome, func(status v1alpha2.ParametersStatus) error {
		updated := params.DeepCopy()
		updated.Status = status
		_, err := r.Clients.GPU.GpuV1alpha2().GpuClaimParameters(params.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
		return err
	})
	pending, renewErr := r.renewWaitingClaims(ctx, request)
	if pending && result.IsZero() {
		result = reconciler.Backoff()
	}
	return result, errors.Join(err, renewErr)
}

func (r *Reconciler) generate(ctx context.Context, params *v1alpha2.GpuClaimParameters) (summary string, err error) {
	compiled, invalid := compile.Claim(params.Namespace, params.Spec, r)
	if invalid != nil {
		return "", r.keepLastGood(params, invalid)
	}
	if err := r.syncTemplate(ctx, params, &compiled.Spec); err != nil {
		return "", err
	}
	var claim *resourceapi.ResourceClaimSpec
	summary = fmt.Sprintf("ResourceClaimTemplate %s gives %s", params.Name, compiled.Summary)
	if compiled.Shareable {
		summary, claim = fmt.Sprintf("ResourceClaim and ResourceClaimTemplate %s give %s", params.Name, compiled.Summary), &compiled.Spec
	}
	if err := r.syncClaim(ctx, params, claim); err != nil {
		return "", err
	}
	return r.checkAgainstGPUs(ctx, params, compiled, summary)
}

// keepLastGood changes nothing, so that a slip in an edit does not stop a workload's new pods.
func (r *Reconciler) keepLastGood(params *v1alpha2.GpuClaimParameters, invalid error) error {
	cause := &generate.NotReady{Reason: v1alpha2.ReasonInvalid, Message: invalid.Error()}
	if errors.Is(invalid, compile.ErrNoClass) {
		cause.Reason = v1alpha2.ReasonClassNotReady
	} else if errors.Is(invalid, compile.ErrClassNotAllowed) {
		cause.Reason = v1alpha2.ReasonClassNotAllowed
	}
	if template := r.template(params.Namespace, params.Name); template != nil && metav1.IsControlledBy(template, params) {
		cause.Message += ". The last good ResourceClaimTemplate is kept, and new pods get that"
	}
	return cause
}

// checkAgainstGPUs leaves the template in place whatever it finds: the right node may yet join.
func (r *Reconciler) checkAgainstGPUs(ctx context.Context, params *v1alpha2.GpuClaimParameters, compiled compile.CompiledClaim, summary string) (string, error) {
	offers, err := r.Catalog.Offers(ctx)
	if err != nil {
		return "", err
	}
	unmet := compiled.Unmet(func(class *resourceapi.DeviceClass) [][]*resourceapi.Device { return offers.Of(ctx, class) })
	if unmet == "" || offers.Incomplete && hasReason(params, v1alpha2.ReasonGenerated) {
		return summary, nil
	}
	if why := r.whyWholeOnly(); why != "" && compiled.Divides() {
		unmet = why
	}
	return "", &generate.NotReady{Reason: v1alpha2.ReasonNoMatchingDevice, Message: summary + "; but " + unmet}
}

// hasReason reports whether the present generation of some parameters has one of these reasons for Ready.
func hasReason(params *v1alpha2.GpuClaimParameters, reasons ...string) bool {
	ready := meta.FindStatusCondition(params.Status.Conditions, v1alpha2.ConditionReady)
	return ready != nil && ready.ObservedGeneration == params.Generation && slices.Contains(reasons, ready.Reason)
}
