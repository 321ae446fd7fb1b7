package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// claimParameters keeps a ResourceClaimTemplate, and if it is shareable a ResourceClaim, in step
// with each GpuClaimParameters.
type claimParameters struct {
	environment
	// lookups has, by the UID of a claim that is being renewed, its pod's version before that began.
	lookups *utilcache.Expiring
}

func (p claimParameters) template(namespace, name string) *resourceapi.ResourceClaimTemplate {
	template, _ := p.resources.ResourceClaimTemplates().Lister().ResourceClaimTemplates(namespace).Get(name)
	return template
}

// GPUs implements compile.Cluster.
func (p claimParameters) GPUs() []v1alpha2.AllocatableGpu {
	var gpus []v1alpha2.AllocatableGpu
	states, _ := p.states.Lister().List(labels.Everything())
	for _, state := range states {
		gpus = slices.AppendSeq(gpus, maps.Values(state.Spec.AllocatableDevices))
	}
	return gpus
}

func (p claimParameters) whyWholeOnly() string {
	states, _ := p.states.Lister().List(labels.Everything())
	return whyWholeOnly(states...)
}

func (p claimParameters) reconcile(ctx context.Context, key cache.ObjectName) error {
	params, _ := p.gpus.GpuClaimParameters().Lister().GpuClaimParameters(key.Namespace).Get(key.Name)
	if params == nil || params.DeletionTimestamp != nil {
		// The garbage collector removes what was generated.
		return nil
	}
	summary, outcome := p.generate(ctx, params)
	return errors.Join(p.conclude(params, params.Status, summary, outcome, func(status v1alpha2.ParametersStatus) error {
		updated := params.DeepCopy()
		updated.Status = status
		_, err := p.Clients.GPU.GpuV1alpha2().GpuClaimParameters(key.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
		return err
	}), p.renewWaitingClaims(ctx, key))
}

func (p claimParameters) generate(ctx context.Context, params *v1alpha2.GpuClaimParameters) (summary string, err error) {
	compiled, invalid := compile.Claim(params.Namespace, params.Spec, p)
	if invalid != nil {
		return "", p.keepLastGood(params, invalid)
	}
	if err := p.syncTemplate(ctx, params, &compiled.Spec); err != nil {
		return "", err
	}
	var claim *resourceapi.ResourceClaimSpec
	summary = fmt.Sprintf("ResourceClaimTemplate %s gives %s", params.Name, compiled.Summary)
	if compiled.Shareable {
		summary, claim = fmt.Sprintf("ResourceClaim and ResourceClaimTemplate %s give %s", params.Name, compiled.Summary), &compiled.Spec
	}
	if err := p.syncClaim(ctx, params, claim); err != nil {
		return "", err
	}
	return p.checkAgainstGPUs(ctx, compiled, summary)
}

// keepLastGood changes nothing, so that a slip in an edit does not stop a workload's new pods.
func (p claimParameters) keepLastGood(params *v1alpha2.GpuClaimParameters, invalid error) error {
	cause := &notReady{v1alpha2.ReasonInvalid, invalid.Error()}
	if errors.Is(invalid, compile.ErrNoClass) {
		cause.reason = v1alpha2.ReasonClassNotReady
	} else if errors.Is(invalid, compile.ErrClassNotAllowed) {
		cause.reason = v1alpha2.ReasonClassNotAllowed
	}
	if template := p.template(params.Namespace, params.Name); template != nil && metav1.IsControlledBy(template, params) {
		cause.message += ". The last good ResourceClaimTemplate is kept, and new pods get that"
	}
	return cause
}

// checkAgainstGPUs leaves the template in place whatever it finds: the right node may yet join.
func (p claimParameters) checkAgainstGPUs(ctx context.Context, compiled compile.CompiledClaim, summary string) (string, error) {
	offers, err := p.catalog.offers(ctx)
	if err != nil {
		return "", err
	}
	unmet := compiled.Unmet(func(class *resourceapi.DeviceClass) [][]*resourceapi.Device { return offers.of(ctx, class) })
	if unmet == "" {
		return summary, nil
	}
	if why := p.whyWholeOnly(); why != "" && compiled.Divides() {
		unmet = why
	}
	return "", &notReady{v1alpha2.ReasonNoMatchingDevice, summary + "; but " + unmet}
}
