package plugin

import (
	"context"
	"fmt"
	"maps"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/pager"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
)

// retirement knows since when each retired offer has been without a claim.
type retirement map[string]time.Time

func (r retirement) note(unclaimed sets.Set[string], now time.Time) {
	maps.DeleteFunc(r, func(name string, _ time.Time) bool { return !unclaimed.Has(name) })
	for name := range unclaimed.Difference(sets.KeySet(r)) {
		r[name] = now
	}
}

// removable asks the API server, because the ledger misses claims while the controller is away.
// Claims cannot be listed by node, but offers are retired rarely.
func (r retirement) removable(ctx context.Context, c Config) (sets.Set[string], error) {
	removable := sets.New[string]()
	for name, since := range r {
		if c.Clock.Since(since) >= c.RetireAfter {
			removable.Insert(name)
		}
	}
	if len(removable) == 0 {
		return removable, nil
	}
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.Clients.Core.ResourceV1().ResourceClaims("").List(ctx, options)
	}).EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		if claim, ok := object.(*resourceapi.ResourceClaim); ok {
			for _, result := range ledger.ClaimOn(c.NodeName, claim).Held {
				removable.Delete(result.Device)
				delete(r, result.Device)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list claims: %w", err)
	}
	return removable, nil
}
