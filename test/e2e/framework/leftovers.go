//go:build e2e

package framework

import (
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// checkReleased excuses only what belongs to the allocated claims of other namespaces.
func (f *Framework) checkReleased() error {
	claims, err := f.Core.ResourceV1().ResourceClaims("").List(f.Ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	others := sets.New[string]()
	for _, claim := range claims.Items {
		if claim.Namespace != f.Namespace && claim.Status.Allocation != nil {
			others.Insert(string(claim.UID))
		}
	}
	return f.checkNoLeftovers(others)
}

func (c *Cluster) checkNoLeftovers(excusedClaims sets.Set[string]) error {
	state, err := c.state()
	if err != nil {
		return err
	}
	err = errors.Join(
		Differ("reservations", nil, sets.List(sets.KeySet(state.Spec.AllocatedClaims).Difference(excusedClaims))),
		Differ("prepared claims", nil, sets.List(sets.KeySet(state.Spec.PreparedClaims).Difference(excusedClaims))))
	if err != nil || !c.local {
		return err
	}
	files, err := c.cdiFiles()
	if err != nil {
		return err
	}
	for uid := range excusedClaims {
		files = slices.DeleteFunc(files, func(file string) bool { return strings.Contains(file, uid) })
	}
	return Differ("CDI files", nil, files)
}
