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
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	gpuinformers "github.com/intelgpudra/intel-gpu-dra/pkg/generated/informers/externalversions/gpu/v1alpha2"
)

// claimParameters keeps a ResourceClaimTemplate, and if it is shareable a ResourceClaim, in step
// with each GpuClaimParameters.
type claimParameters struct{ environment }

func watchParameters(env environment) (*queue, error) {
	q := newQueue("parameters", env.Clock, claimParameters{env}.reconcile)
	enqueueIf := func(affected func(*v1alpha2.GpuClaimParameters) bool) {
		all, _ := env.gpus.GpuClaimParameters().Lister().List(labels.Everything())
		for _, params := range all {
			if affected(params) {
				q.Add(cache.MetaObjectToName(params))
			}
		}
	}
	// The grouping of many VFs depends on the GPUs, and any share or VF on whether there are such offers.
	offersChanged := func() {
		enqueueIf(func(*v1alpha2.GpuClaimParameters) bool { return true })
	}
	// Every claim's name comes here, and those made from templates never repeat.
	q.addAll = offersChanged
	_, err := env.states.TypedInformer().AddTypedEventHandler(gpuinformers.GpuAllocationStateHandlerFuncs{
		AddFunc:    func(*v1alpha2.GpuAllocationState) { offersChanged() },
		DeleteFunc: func(gpuinformers.DeletedGpuAllocationState) { offersChanged() },
		UpdateFunc: func(before, after *v1alpha2.GpuAllocationState) {
			if !maps.Equal(offersOf(before), offersOf(after)) || whyWholeOnly(before) != whyWholeOnly(after) {
				offersChanged()
			}
		},
	})
	return q, errors.Join(err,
		enqueueOnChange(q, env.gpus.GpuClaimParameters().TypedInformer()),
		enqueueOnChange(q, env.resources.ResourceClaimTemplates().TypedInformer()),
		enqueueOnChange(q, env.resources.ResourceClaims().TypedInformer()),
		onChange(env.resources.DeviceClasses().TypedInformer(), func(class *resourceapi.DeviceClass) {
			enqueueIf(func(params *v1alpha2.GpuClaimParameters) bool {
				return params.Spec.ClassName == class.Name || params.Spec.ClassName == ""
			})
		}),
	)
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
	return p.conclude(params, params.Status, summary, outcome, func(status v1alpha2.ParametersStatus) error {
		updated := params.DeepCopy()
		updated.Status = status
		_, err := p.Clients.GPU.GpuV1alpha2().GpuClaimParameters(key.Namespace).UpdateStatus(ctx, updated, metav1.UpdateOptions{})
		return err
	})
}

func (p claimParameters) generate(ctx context.Context, params *v1alpha2.GpuClaimParameters) (summary string, err error) {
	compiled, invalid := compile.Claim(params.Namespace, params.Spec, p)
	if invalid != nil {
		// New pods had better wait than get what the parameters no longer say.
		for _, remove := range []func(context.Context, *v1alpha2.GpuClaimParameters, *resourceapi.ResourceClaimSpec) error{p.syncTemplate, p.syncClaim} {
			if err := remove(ctx, params, nil); err != nil && !errors.As(err, new(*notReady)) {
				return "", err
			}
		}
		switch {
		case errors.Is(invalid, compile.ErrNoClass):
			return "", &notReady{v1alpha2.ReasonClassNotReady, invalid.Error()}
		case errors.Is(invalid, compile.ErrClassNotAllowed):
			return "", &notReady{v1alpha2.ReasonClassNotAllowed, invalid.Error()}
		}
		return "", &notReady{v1alpha2.ReasonInvalid, invalid.Error()}
	}

	if err := p.syncTemplate(ctx, params, &compiled.Spec); err != nil {
		return "", err
	}
	if why := p.whyWholeOnly(); why != "" && compiled.Divides {
		compiled.Summary += "; but " + why
	}
	if !compiled.Shareable {
		return fmt.Sprintf("ResourceClaimTemplate %s gives %s", params.Name, compiled.Summary), p.syncClaim(ctx, params, nil)
	}
	return fmt.Sprintf("ResourceClaim and ResourceClaimTemplate %s give %s", params.Name, compiled.Summary), p.syncClaim(ctx, params, &compiled.Spec)
}
