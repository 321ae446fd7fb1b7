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
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/node"
)

// scanner reads the machine from time to time, and withdraws the retired offers that no claim names.
type scanner struct {
	config Config
	gpus   *node.Node
	// unclaimedSince is by the name of a retired offer.
	unclaimedSince map[string]time.Time
}

func newScanner(config Config, gpus *node.Node) *scanner {
	return &scanner{config: config, gpus: gpus, unclaimedSince: map[string]time.Time{}}
}

func (s *scanner) run(ctx context.Context) {
	for {
		s.noteUnclaimed()
		select {
		case <-s.config.Clock.After(s.config.RescanInterval):
		case <-ctx.Done():
			return
		}
		s.noteUnclaimed()
		removable, err := s.removable(ctx)
		if err != nil {
			klog.FromContext(ctx).Error(err, "Keeping retired offers")
		}
		if err := s.gpus.Rescan(removable); err != nil {
			klog.FromContext(ctx).Error(err, "Scanning the machine failed")
		}
	}
}

func (s *scanner) noteUnclaimed() {
	unclaimed := s.gpus.Report().Unclaimed
	maps.DeleteFunc(s.unclaimedSince, func(name string, _ time.Time) bool { return !unclaimed.Has(name) })
	for name := range unclaimed.Difference(sets.KeySet(s.unclaimedSince)) {
		s.unclaimedSince[name] = s.config.Clock.Now()
	}
}

// removable asks the API server, because the ledger misses claims while the controller is away.
// Claims cannot be listed by node, but offers are retired rarely.
func (s *scanner) removable(ctx context.Context) (sets.Set[string], error) {
	removable := sets.New[string]()
	for name, since := range s.unclaimedSince {
		if s.config.Clock.Since(since) >= s.config.RetireAfter {
			removable.Insert(name)
		}
	}
	if len(removable) == 0 {
		return removable, nil
	}
	err := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return s.config.Clients.Core.ResourceV1().ResourceClaims("").List(ctx, options)
	}).EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		if claim, ok := object.(*resourceapi.ResourceClaim); ok {
			for _, result := range ledger.ClaimOn(s.config.NodeName, claim).Held {
				removable.Delete(result.Device)
				delete(s.unclaimedSince, result.Device)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list claims: %w", err)
	}
	return removable, nil
}
