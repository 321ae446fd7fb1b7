package kubectlgpu

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
)

// fitLimit bounds the searches for a large claim's devices on many nodes that all differ.
const fitLimit = 20 * time.Second

func (a *app) fitCommand() *cobra.Command {
	var output format
	var flags fitFlags
	command := &cobra.Command{
		Use: "fit [NAME]", Short: "Say how many such pods could start now, where, and what ends it", Args: cobra.MaximumNArgs(1), ValidArgsFunction: a.completeTemplates,
		Long: `Say how many such pods could start now with nobody evicted, where, and what ends it. NAME is a GpuClaimParameters or a
ResourceClaimTemplate. Without it, the flags take the place of the parameters' fields.`,
		Example: `  # Pods with the parameters small of namespace ml, and two CPUs each
  kubectl gpu fit small -n ml --cpu 2

  # Pods with a VF of 4 GiB
  kubectl gpu fit --type vf --memory 4Gi`,
		RunE: func(command *cobra.Command, args []string) error {
			ask, err := flags.parse(command, args)
			if err != nil {
				return err
			}
			if ask.namespace, _, err = a.flags.ToRawKubeConfigLoader().Namespace(); err != nil {
				return err
			}
			c, err := a.connect(command.Context())
			if err != nil {
				return err
			}
			answer, err := a.fit(command.Context(), c, ask)
			if err != nil {
				return err
			} else if output.isData() {
				return encode(a.Out, output, answer)
			}
			_, err = fmt.Fprint(a.Out, answer.render(output == formatWide))
			return err
		},
	}
	output.addTo(command)
	flags.addTo(command)
	return command
}

func (a *app) fit(ctx context.Context, c cluster, ask fitQuestion) (*fitAnswer, error) {
	if _, err := c.Core.CoreV1().Namespaces().Get(ctx, ask.namespace, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		return nil, err
	}
	answer := &fitAnswer{Namespace: ask.namespace}
	listing, err := c.listAsFarAsAllowed(ctx, answer)
	if err != nil {
		return nil, err
	}
	probe := plan.Probe{Namespace: ask.namespace, Spec: ask.pod}
	if probe.Claim, answer.Each, err = c.claimFor(ctx, ask, listing); err != nil {
		return nil, err
	}
	if err := c.admitClaim(ctx, &probe.Claim, listing, answer); err != nil {
		return nil, err
	}
	tightest, err := c.admitPod(ctx, &probe, listing, answer)
	if err != nil {
		return nil, err
	}

	planner, snapshot := listing.Load(a.clock.Now())
	ctx, cancel := context.WithTimeout(ctx, fitLimit)
	defer cancel()
	capacity, err := planner.Capacity(ctx, snapshot, probe)
	answer.fill(capacity, tightest)
	return answer, err
}

// listAsFarAsAllowed makes do with the ClusterRole intel-gpu-dra-inspect.
func (c cluster) listAsFarAsAllowed(ctx context.Context, answer *fitAnswer) (*plan.Listing, error) {
	listing, forbidden, err := c.listForPlanner(ctx)
	if err != nil {
		return nil, err
	}
	if needed := slices.DeleteFunc(slices.Clone(forbidden), func(kind string) bool {
		return slices.Contains([]string{kindPods, kindBudgets, kindVolumeClaims, kindVolumes}, kind)
	}); len(needed) > 0 {
		return nil, fmt.Errorf("you may not list the cluster's %s.\nAn admin can bind the ClusterRole intel-gpu-dra-inspect. kubectl gpu quota shows what your namespace has left",
			strings.Join(needed, ", "))
	}
	if slices.Contains(forbidden, kindPods) {
		answer.doubt("you may not list the pods of all namespaces, so neither their CPU and RAM nor those that wait are counted")
		if err := c.addPods(ctx, listing, answer.Namespace); err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		listing.AssumeHolders()
	}
	return listing, nil
}

// claimFor takes a template before the parameters of its name, since that is what pods get.
func (c cluster) claimFor(ctx context.Context, ask fitQuestion, listing *plan.Listing) (_ resourceapi.ResourceClaimSpec, inWords string, _ error) {
	if ask.name != "" {
		template, err := c.Core.ResourceV1().ResourceClaimTemplates(ask.namespace).Get(ctx, ask.name, metav1.GetOptions{})
		if !apierrors.IsNotFound(err) {
			return template.Spec.Spec, "a claim from ResourceClaimTemplate " + ask.name, err
		}
		parameters, err := c.GPU.GpuV1alpha2().GpuClaimParameters(ask.namespace).Get(ctx, ask.name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			err = fmt.Errorf("namespace %s has no GpuClaimParameters or ResourceClaimTemplate %s", ask.namespace, ask.name)
		}
		if err != nil {
			return resourceapi.ResourceClaimSpec{}, "", err
		}
		ask.parameters = parameters.Spec
	}
	compiled, err := compile.Claim(ask.namespace, ask.parameters, listing)
	return compiled.Spec, compiled.Summary, err
}

// admitClaim does to a claim what admission would. On a class that names no mode, that adds a selector.
func (c cluster) admitClaim(ctx context.Context, spec *resourceapi.ResourceClaimSpec, listing *plan.Listing, answer *fitAnswer) error {
	mayChange := false
	for _, request := range spec.Devices.Requests {
		for _, way := range ledger.WaysOf(request) {
			class := listing.Class(way.DeviceClassName)
			if class == nil {
				return fmt.Errorf("%w %s", compile.ErrNoClass, way.DeviceClassName)
			} else if err := compile.CheckNamespace(class, answer.Namespace); err != nil {
				return err
			}
			mayChange = mayChange || ledger.IsOurs(class) && len(compile.ModesOf(class)) == 0
		}
	}
	if !mayChange {
		return nil
	}
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{GenerateName: "fit-"}, Spec: *spec}
	claim, err := c.Core.ResourceV1().ResourceClaims(answer.Namespace).Create(ctx, claim, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsForbidden(err) {
		answer.doubt("the class may give other modes than are counted, and a dry run of the claim was refused")
		return nil
	} else if err == nil {
		*spec = claim.Spec
	}
	return err
}

// admitPod does to a pod what the namespace's LimitRanges and ResourceQuotas would, and names the tightest of the latter.
func (c cluster) admitPod(ctx context.Context, probe *plan.Probe, listing *plan.Listing, answer *fitAnswer) (tightest string, _ error) {
	ranges, rangesErr := c.Core.CoreV1().LimitRanges(probe.Namespace).List(ctx, metav1.ListOptions{})
	quotas, err := c.Core.CoreV1().ResourceQuotas(probe.Namespace).List(ctx, metav1.ListOptions{})
	if err := cmp.Or(rangesErr, err); apierrors.IsForbidden(err) {
		answer.doubt("you may not list the namespace's ResourceQuotas and LimitRanges")
		return "", nil
	} else if err != nil {
		return "", err
	}
	resources := &probe.Spec.Containers[0].Resources
	setDefaults(resources, ranges.Items)
	unscoped := slices.DeleteFunc(quotas.Items, hasScope)
	if why := missingAmount(unscoped, *resources); why != "" {
		answer.doubt(why)
	}
	probe.Most, tightest = roomInResourceQuotas(unscoped, milliCostsOf(*probe, listing))
	return tightest, nil
}

func (a *app) completeTemplates(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return a.complete(command, prefix, func(c cluster) (words []string) {
		namespace, _, _ := a.flags.ToRawKubeConfigLoader().Namespace()
		templates, err := c.Core.ResourceV1().ResourceClaimTemplates(namespace).List(command.Context(), metav1.ListOptions{})
		if err != nil || len(args) > 0 {
			return nil
		}
		for _, template := range templates.Items {
			words = append(words, template.Name)
		}
		return words
	})
}
