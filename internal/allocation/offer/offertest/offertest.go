// Package offertest puts the real offers of simulated GPUs before the scheduler's allocator.
package offertest

import (
	"context"
	"maps"
	"slices"
	"testing"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// Name is that of the node and its pool.
const Name = "node"

// cachedExpressions is as many as the scheduler keeps.
const cachedExpressions = 10

// Node is a node in a cluster with some classes.
type Node struct {
	Scheduler
	Offers   offer.Set
	features offer.Features
	held     Held
	usage    map[string]offer.Usage
	// slices is nil while it is out of date.
	slices []*resourceapi.ResourceSlice
}

// New returns an idle node with no classes.
func New(t testing.TB, sizing sriov.Sizing, gpus ...sim.GPU) *Node {
	t.Helper()
	return WithConfig(t, offer.Config{Sizing: sizing}, gpus...)
}

// WithConfig is New with more of an admin's settings.
func WithConfig(t testing.TB, config offer.Config, gpus ...sim.GPU) *Node {
	t.Helper()
	return newNode(t, config, offer.Features{}, gpus)
}

// WithFeatures is New with more than sharing and taints switched on.
func WithFeatures(t testing.TB, features offer.Features, gpus ...sim.GPU) *Node {
	t.Helper()
	return newNode(t, offer.Config{Sizing: sriov.Exact}, features, gpus)
}

func newNode(t testing.TB, config offer.Config, features offer.Features, gpus []sim.GPU) *Node {
	t.Helper()
	features.Sharing, features.Taints = true, true
	kernel, err := sim.New(sim.Machine{GPUs: gpus}, sim.Options{})
	assert.NoError(t, err)
	inventory, err := discovery.Scan(drm.Machine{Sysfs: kernel.Sysfs(), Devfs: kernel.Devfs(), Querier: kernel})
	assert.NoError(t, err)
	offers, _ := offer.Build(inventory, nil, func(string) bool { return false }, config, features)
	return &Node{Scheduler: NewScheduler(cachedExpressions), Offers: offers, features: features, held: NewHeld(), usage: map[string]offer.Usage{}}
}

// FromList is New for a list such as "flex-170:2,igpu".
func FromList(t testing.TB, gpus string, sizing sriov.Sizing) *Node {
	t.Helper()
	machine, err := sim.ParseGPUList(gpus)
	assert.NoError(t, err)
	return New(t, sizing, machine.GPUs...)
}

// GPUs implements compile.Cluster.
func (n *Node) GPUs() []v1alpha2.AllocatableGpu {
	return slices.Collect(maps.Values(n.Offers.Allocatable()))
}

// Slices returns what the node publishes.
func (n *Node) Slices() []*resourceapi.ResourceSlice {
	if n.slices == nil {
		n.slices = Published(Name, n.Offers.Slices(offer.View{Usage: n.usage, Features: n.features}))
	}
	return n.slices
}

// Search runs the allocator. It returns the allocated claim, or nil if it does not fit or ctx ends.
func (n *Node) Search(ctx context.Context, t testing.TB, spec resourceapi.ResourceClaimSpec) *resourceapi.ResourceClaim {
	t.Helper()
	claim := &resourceapi.ResourceClaim{Spec: spec}
	claim.Status.Allocation = n.Place(ctx, t, n.Slices(), n.held, claim)
	if claim.Status.Allocation == nil {
		return nil
	}
	return claim
}

// Keep makes what Allocate has returned count as held.
func (n *Node) Keep(claim *resourceapi.ResourceClaim, devices []v1alpha2.AllocatedGpu) {
	n.held.add(ledger.Results(claim))
	for _, device := range devices {
		offer.AddUsage(n.usage, device)
	}
	n.slices = nil
}

// Allocate is Search, and also returns what the controller would reserve.
func (n *Node) Allocate(t testing.TB, spec resourceapi.ResourceClaimSpec) (*resourceapi.ResourceClaim, []v1alpha2.AllocatedGpu) {
	t.Helper()
	claim := n.Search(t.Context(), t, spec)
	if claim == nil {
		return nil, nil
	}
	here := ledger.ClaimOn(Name, claim)
	if here.Authorize() != nil {
		return claim, nil
	}
	devices, err := ledger.NewBook(n.Offers.Allocatable()).Reserve(here)
	assert.NoError(t, err)
	return claim, devices
}
