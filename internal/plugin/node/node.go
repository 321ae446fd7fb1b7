// Package node prepares claims on one machine. It knows nothing of the API server or the kubelet.
//
// The checkpoint has the last word. One lock guards it, and is never held while the kernel is asked
// or while anything is awaited. Each GPU's hardware is changed by one goroutine, which decides under
// that lock and records its intent before it lets go. So whether a claim's hardware is ready can be
// read from the checkpoint, and a slow GPU holds up nobody else.
package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/hang"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

// The reasons with which Config.Warn is called.
const (
	ReasonCheckpointRebuilt  = "CheckpointRebuilt"
	ReasonChangeFailed       = "GPUChangeFailed"
	ReasonCheckpointNotSaved = "CheckpointNotSaved"
	ReasonSpecNotWritten     = "CDISpecNotWritten"
	ReasonTakeoverFailed     = "TakeoverIncomplete"
)

// Store keeps the checkpoint.
type Store interface {
	Load() (checkpoint.State, error)
	LoadSpare() (checkpoint.State, error)
	LoadInheritance() (checkpoint.Inheritance, error)
	Save(checkpoint.State) error
	SetAside() (string, error)
}

// Specs keeps the claims' CDI specs.
type Specs interface {
	Write(claimUID string, devices []cdi.Device) error
	WriteInherited(byID map[string]cdi.Device) error
	Remove(claimUID string) error
	Claims() ([]string, error)
	HeldNodes(claimUID string) map[string]string
	SetRenumbered(claimUID string, renumbered bool) error
	Renumbered() ([]string, error)
}

// Config is what a Node is made of.
type Config struct {
	Machine drm.Machine
	BootID  string
	Store   Store
	Specs   Specs
	Clock   clock.Clock

	// Offers is nil if the admin's rules are not known. What is published then stays as it is.
	Offers   offer.Rules
	Features offer.Features
	// Linger is how long a GPU keeps its VFs after their last claim.
	Linger time.Duration
	// RunsSince reports whether a prepared claim may have a running container that started no later
	// than the given time. It is called without the lock.
	RunsSince func(claimUID string, latest time.Time) bool
	// Warn tells the admin of trouble that no caller is waiting to hear of.
	Warn func(reason, message string)
	// Provisioned hears of each attempt to make VFs for claims.
	Provisioned func(took time.Duration, err error)
}

// Node is a machine's GPUs and the claims on them. It is safe for concurrent use.
type Node struct {
	config  Config
	host    *sriov.Host
	scanner *discovery.Scanner
	// guard bounds the reads that find a claim's device nodes.
	guard *hang.Guard

	mu    sync.Mutex
	state checkpoint.State
	// unsaved is true while the last attempt to save has failed.
	unsaved bool
	// diskLags is true while a prepared claim is on disk only as expected.
	diskLags bool
	// reservations is the ledger, as last seen. spent names those of its claims that have been
	// unprepared, and so need no VFs in advance.
	reservations map[string]v1alpha2.AllocatedClaim
	spent        sets.Set[string]
	// pending holds the claims that Prepare has admitted and is waiting for hardware for.
	pending map[string]*pendingClaim
	// specs is what was last written to each claim's CDI spec, and inherited to those of
	// Intel's IDs. That is nil while it is not known.
	specs     map[string]*spec
	inherited map[string]cdi.Device
	// disowned names the claims of this boot that are dormant.
	disowned sets.Set[string]
	// scrubbedAfter holds the exposures whose containers have ended, and whose VFs have lost their slots.
	scrubbedAfter sets.Set[exposure]
	// lost and wedged are as of the last scan.
	lost, wedged map[string]v1alpha2.LostClaim
	// goals follows from the fields above, and failures says why a GPU has not reached its goal.
	goals    map[string]goal
	failures map[string]error
	// failedClaims has, by GPU and then by UID, the claims whose VFs have failed again and again.
	failedClaims map[string]map[string]error
	// refusal is set once the plugin has not been allowed to make a VF. It then offers none.
	refusal error

	// These two follow from the offers, and are needed at every change.
	allocatable map[string]v1alpha2.AllocatableGpu
	blank       *ledger.Book

	rules    offer.Rules
	findings []v1alpha2.Finding
	absence  absence
	// These hold the GPUs that have had VFs of ours, or been on VFIO, since the last scan began.
	ownedInScan, reboundInScan sets.Set[string]
	scans                      int
	// drains counts the calls of Drain that are in force.
	drains int
	// changed is closed, and replaced, on every change.
	changed chan struct{}
	report  Report
}

// Open scans the machine and loads the checkpoint, or rebuilds it. It changes no hardware. A disk
// that is full, or a GPU that hangs, is no error.
func Open(config Config, stored v1alpha2.GpuAllocationStateSpec) (*Node, error) {
	n := &Node{
		config:  config,
		host:    sriov.NewHost(config.Machine.Sysfs, config.Machine.Devfs, config.Machine.Querier, config.Clock),
		scanner: discovery.NewScanner(config.Machine, config.Clock), guard: hang.NewGuard(config.Clock),

		reservations: stored.AllocatedClaims, spent: sets.New[string](), pending: map[string]*pendingClaim{},
		failures: map[string]error{}, failedClaims: map[string]map[string]error{}, rules: config.Offers,
		specs: map[string]*spec{}, disowned: sets.New[string](), scrubbedAfter: sets.New[exposure](),
		changed: make(chan struct{}),
	}
	inventory, err := n.scanner.Scan()
	if err != nil {
		return nil, err
	}
	if err := n.load(stored, inventory.Functions()); err != nil {
		return nil, err
	}
	n.beginScan()
	n.accept(inventory, nil)
	if err := n.repairSpecs(); err != nil {
		config.Warn(ReasonSpecNotWritten, fmt.Sprintf("Containers may fail to start again: %v", err))
	}
	return n, nil
}

// Run takes each GPU's VFs to what the claims need, until ctx ends. It does not wait for a write
// that hangs in the kernel.
func (n *Node) Run(ctx context.Context) {
	started := sets.New[string]()
	for {
		n.mu.Lock()
		gpus, changed := sets.KeySet(n.goals).Union(sets.KeySet(n.state.VFs)).Union(sets.KeySet(n.state.Rebound)), n.changed
		n.mu.Unlock()
		for uid := range gpus.Difference(started) {
			started.Insert(uid)
			go newWorker(n, uid).run(ctx)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// SetReservations tells the node what the ledger reserves. VFs are provisioned for it at once.
func (n *Node) SetReservations(reservations map[string]v1alpha2.AllocatedClaim) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for uid := range n.spent {
		if now, reserved := reservations[uid]; !reserved || !slices.Equal(now.Gpus, n.reservations[uid].Gpus) {
			n.spent.Delete(uid)
		}
	}
	n.reservations = reservations
	n.keepExpected(n.state)
	n.announce()
}

// announce wakes all who wait for a change. The caller holds the lock.
func (n *Node) announce() {
	n.goals = n.decideGoals()
	close(n.changed)
	n.changed = make(chan struct{})
}

// await calls attempt under the lock, again after each change, until it returns nil or a failure that
// waiting will not cure. If ctx ends first, it returns what attempt last said.
func (n *Node) await(ctx context.Context, attempt func() error) error {
	for {
		n.mu.Lock()
		err := attempt()
		changed := n.changed
		n.mu.Unlock()
		if err == nil || errors.Is(err, errKeepsFailing) {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return err
		}
	}
}
