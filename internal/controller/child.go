package controller

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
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
	// rehearse has a dry run come first, so that what cannot be replaced is kept.
	rehearse bool
	create   func(metav1.ObjectMeta, metav1.CreateOptions) error
	remove   func(context.Context, string, metav1.DeleteOptions) error
}

func (p claimParameters) syncTemplate(ctx context.Context, params *v1alpha2.GpuClaimParameters, want *resourceapi.ResourceClaimSpec) error {
	client := p.Clients.Core.ResourceV1().ResourceClaimTemplates(params.Namespace)
	c := child{kind: "ResourceClaimTemplate", wholeOnly: p.whyWholeOnly() != "", rehearse: true, remove: client.Delete}
	c.create = func(meta metav1.ObjectMeta, options metav1.CreateOptions) error {
		spec := resourceapi.ResourceClaimTemplateSpec{Spec: *want}
		spec.Annotations = map[string]string{parametersAnnotation: params.Name, hashAnnotation: meta.Annotations[hashAnnotation]}
		_, err := client.Create(ctx, &resourceapi.ResourceClaimTemplate{ObjectMeta: meta, Spec: spec}, options)
		return err
	}
	if template := p.template(params.Namespace, params.Name); template != nil {
		c.existing, c.outdated = template, !metav1.HasAnnotation(template.Spec.ObjectMeta, parametersAnnotation)
	}
	return c.sync(ctx, params, want)
}

func (p claimParameters) syncClaim(ctx context.Context, params *v1alpha2.GpuClaimParameters, want *resourceapi.ResourceClaimSpec) error {
	client := p.Clients.Core.ResourceV1().ResourceClaims(params.Namespace)
	c := child{kind: "ResourceClaim", wholeOnly: p.whyWholeOnly() != "", remove: client.Delete, create: func(meta metav1.ObjectMeta, options metav1.CreateOptions) error {
		_, err := client.Create(ctx, &resourceapi.ResourceClaim{ObjectMeta: meta, Spec: *want}, options)
		if isRefusal(err) {
			p.tellWaitingPods(meta, err)
		}
		return err
	}}
	if claim, err := p.resources.ResourceClaims().Lister().ResourceClaims(params.Namespace).Get(params.Name); err == nil {
		c.existing, c.inUse = claim, claim.Status.Allocation != nil || claim.DeletionTimestamp != nil
		// The same parameters compile differently as GPUs come and go, and from one release to the next.
		c.equivalent = c.inUse && want != nil && (hasReason(params, v1alpha2.ReasonGenerated, v1alpha2.ReasonNoMatchingDevice) ||
			equality.Semantic.DeepEqual(compile.WithoutShortcuts(claim.Spec.Devices), compile.WithoutShortcuts(want.Devices)))
	}
	return c.sync(ctx, params, want)
}

// sync gives the child the wanted spec, or removes it if that is nil.
func (c child) sync(ctx context.Context, params *v1alpha2.GpuClaimParameters, want *resourceapi.ResourceClaimSpec) error {
	meta := generatedMeta(params, api.GpuClaimParametersKind)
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
		ours := generatedFor(api.GpuClaimParametersKind, c.existing)
		switch {
		case !ours && want == nil:
			return nil
		case !ours:
			return nameTaken(c.kind, params.Name)
		case want != nil && !c.outdated && metav1.IsControlledBy(c.existing, params) && c.existing.GetDeletionTimestamp() == nil &&
			(c.equivalent || c.existing.GetAnnotations()[hashAnnotation] == meta.Annotations[hashAnnotation]):
			return nil
		case c.inUse:
			return &notReady{v1alpha2.ReasonClaimInUse, fmt.Sprintf("pods still use %s %s as it was; the change applies when the last of them has ended", c.kind, params.Name)}
		}
		if c.rehearse && want != nil {
			// A ResourceQuota counts the old one too.
			if err := c.create(meta, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); isRefusal(err) && !strings.Contains(err.Error(), "exceeded quota") {
				return fmt.Errorf("create %s: %w. The last good one is kept", c.kind, err)
			}
		}
		if err := c.remove(ctx, params.Name, exactly(c.existing)); err != nil {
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
