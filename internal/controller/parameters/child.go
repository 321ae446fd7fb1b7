package parameters

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/generate"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/reconciler"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2/api"
)

// hashAnnotation identifies the spec that an object was made with. The stored spec does not: the
// API server fills in defaults and drops fields.
const hashAnnotation = v1alpha2.GroupName + "/spec-hash"

// child is a generated object. Its spec is immutable, so an edit deletes it and creates it again.
type child struct {
	kind string
	// existing is nil if there is none.
	existing metav1.Object
	inUse    bool
	// equivalent means that it is in use and asks for what is wanted, though perhaps in other words.
	equivalent bool
	// outdated means that it lacks something which its hash does not cover.
	outdated bool
	// wholeOnly means that the API server may drop capacity requests.
	wholeOnly bool
	// dryRunFirst keeps what cannot be replaced.
	dryRunFirst bool
	create      func(metav1.ObjectMeta, metav1.CreateOptions) error
	remove      func(context.Context, string, metav1.DeleteOptions) error
}

func (r *Reconciler) syncTemplate(ctx context.Context, params *v1alpha2.GpuClaimParameters, want *resourceapi.ResourceClaimSpec) error {
	templates := r.Clients.Core.ResourceV1().ResourceClaimTemplates(params.Namespace)
	c := child{kind: "ResourceClaimTemplate", wholeOnly: r.whyWholeOnly() != "", dryRunFirst: true, remove: templates.Delete}
	c.create = func(meta metav1.ObjectMeta, options metav1.CreateOptions) error {
		spec := resourceapi.ResourceClaimTemplateSpec{Spec: *want}
		spec.Annotations = map[string]string{parametersAnnotation: params.Name, hashAnnotation: meta.Annotations[hashAnnotation]}
		_, err := templates.Create(ctx, &resourceapi.ResourceClaimTemplate{ObjectMeta: meta, Spec: spec}, options)
		return err
	}
	if template := r.template(params.Namespace, params.Name); template != nil {
		c.existing, c.outdated = template, !metav1.HasAnnotation(template.Spec.ObjectMeta, parametersAnnotation)
	}
	return c.sync(ctx, params, want)
}

func (r *Reconciler) syncClaim(ctx context.Context, params *v1alpha2.GpuClaimParameters, want *resourceapi.ResourceClaimSpec) error {
	claims := r.Clients.Core.ResourceV1().ResourceClaims(params.Namespace)
	c := child{kind: "ResourceClaim", wholeOnly: r.whyWholeOnly() != "", remove: claims.Delete, create: func(meta metav1.ObjectMeta, options metav1.CreateOptions) error {
		_, err := claims.Create(ctx, &resourceapi.ResourceClaim{ObjectMeta: meta, Spec: *want}, options)
		if generate.IsRefusal(err) {
			r.tellWaitingPods(meta, err)
		}
		return err
	}}
	if claim, err := r.Claims.Lister().ResourceClaims(params.Namespace).Get(params.Name); err == nil {
		c.existing, c.inUse = claim, claim.Status.Allocation != nil || claim.DeletionTimestamp != nil
		// The same parameters compile differently as GPUs come and go, and from one release to the next.
		c.equivalent = c.inUse && want != nil && (hasReason(params, v1alpha2.ReasonGenerated, v1alpha2.ReasonNoMatchingDevice) ||
			equality.Semantic.DeepEqual(compile.WithoutShortcuts(claim.Spec.Devices), compile.WithoutShortcuts(want.Devices)))
	}
	return c.sync(ctx, params, want)
}

// sync gives the child the wanted spec, or removes it if that is nil.
func (c child) sync(ctx context.Context, params *v1alpha2.GpuClaimParameters, want *resourceapi.ResourceClaimSpec) error {
	meta := generate.Meta(params, api.GpuClaimParametersKind)
	if want != nil {
		encoded, err := want.Marshal()
		if err != nil {
			return err
		}
		if c.wholeOnly && asksForCapacity(want) {
			// So that it is made again, with its amounts, when the cluster has been upgraded.
			encoded = append(encoded, "stripped"...)
		}
		metav1.SetMetaDataAnnotation(&meta, hashAnnotation, fmt.Sprintf("%.8x", sha256.Sum256(encoded)))
	}
	if c.existing != nil {
		ours := generate.IsFor(api.GpuClaimParametersKind, c.existing)
		switch {
		case !ours && want == nil:
			return nil
		case !ours:
			return generate.NameTaken(c.kind, params.Name)
		case want != nil && !c.outdated && metav1.IsControlledBy(c.existing, params) && c.existing.GetDeletionTimestamp() == nil &&
			(c.equivalent || c.existing.GetAnnotations()[hashAnnotation] == meta.Annotations[hashAnnotation]):
			return nil
		case c.inUse:
			return &generate.NotReady{Reason: v1alpha2.ReasonClaimInUse, Message: fmt.Sprintf("pods still use %s %s as it was; the change applies when the last of them has ended", c.kind, params.Name)}
		}
		if c.dryRunFirst && want != nil {
			// A ResourceQuota counts the old one too.
			err := c.create(meta, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if generate.IsRefusal(err) && !generate.ExceedsQuota(err) {
				return fmt.Errorf("create %s: %w. The last good one is kept", c.kind, err)
			}
		}
		if err := client.IgnoreNotFound(c.remove(ctx, params.Name, exactly(c.existing))); err != nil {
			return fmt.Errorf("delete %s: %w", c.kind, err)
		}
	}
	if want == nil {
		return nil
	}
	if err := c.create(meta, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("create %s: %w", c.kind, err)
	}
	return nil
}

// exactly makes a deletion fail if the object has changed since it was looked at.
func exactly(object metav1.Object) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}}
}

// tellWaitingPods passes a refusal on. Kubernetes would tell them only that their claim is missing.
func (r *Reconciler) tellWaitingPods(claim metav1.ObjectMeta, refusal error) {
	pods, _ := r.WaitingPods.Lister().Pods(claim.Namespace).List(labels.Everything())
	for _, pod := range pods {
		if slices.Contains(ofPod(pod), reconciler.Request(claim.Namespace, claim.Name)) {
			r.Events.Eventf(pod, corev1.EventTypeWarning, "FailedResourceClaimCreation", "ResourceClaim %s: %v", claim.Name, refusal)
		}
	}
}
