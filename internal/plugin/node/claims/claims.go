// Package claims decides which claims may have their devices, and so what each GPU is needed for.
// It does no I/O.
package claims

import (
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

var errNotReserved = errors.New("the controller has not reserved its devices; is it running? If so, the claim's Events say why")

// Store is the checkpoint, which has the prepared claims.
type Store interface {
	Current() checkpoint.State
	Changed() <-chan struct{}
	Notify()
}

// Tracker knows the claims that are reserved, pending or dormant. Its methods need the store's lock:
// with a lock of its own, a claim that goes from pending to prepared could be seen as neither, and its
// device be given to another.
type Tracker struct {
	store  Store
	bootID string
	// emptyBook has the offers, and nothing held.
	emptyBook *ledger.Book
	// reservations is as last seen in the GpuAllocationState. released names those that have been
	// unprepared, and so need no VFs in advance.
	reservations map[string]v1alpha2.AllocatedClaim
	released     sets.Set[string]
	pending      map[string]*Pending
	// disowned names the claims of this boot that are dormant.
	disowned sets.Set[string]
	// drains counts the drains that are in force.
	drains int
	// desired is good for as long as the store's Changed returns desiredUntil.
	desired      map[string]Desired
	desiredUntil <-chan struct{}
}

// Pending is a claim that is admitted and waits for its hardware. The calls that prepare it share one.
type Pending struct {
	checkpoint.Claim
	calls int
}

// NewTracker returns a tracker that needs SetOffers before all else.
func NewTracker(store Store, bootID string, disowned sets.Set[string]) *Tracker {
	return &Tracker{store: store, bootID: bootID, released: sets.New[string](), pending: map[string]*Pending{}, disowned: disowned}
}

// SetOffers replaces what claims are checked against.
func (t *Tracker) SetOffers(allocatable map[string]v1alpha2.AllocatableGpu) {
	t.emptyBook = ledger.NewBook(allocatable)
	t.store.Notify()
}

// SetReservations replaces what the controller has reserved.
func (t *Tracker) SetReservations(reservations map[string]v1alpha2.AllocatedClaim) {
	for uid := range t.released {
		if now, reserved := reservations[uid]; !reserved || !slices.Equal(now.Gpus, t.reservations[uid].Gpus) {
			t.released.Delete(uid)
		}
	}
	t.reservations = reservations
	t.store.Notify()
}

// Admit makes a claim pending, until Withdraw, if it holds its devices already, or if they are reserved
// and fit beside what is held.
func (t *Tracker) Admit(claim ledger.Claim) (*Pending, error) {
	record := checkpoint.Claim{Namespace: claim.Namespace, Name: claim.Name, BootID: t.bootID, Pods: claim.Pods}
	for _, result := range claim.Admin {
		record.Admin = append(record.Admin, result.Device)
	}
	holders := t.holders()
	if earlier, holds := holders[claim.UID]; holds {
		if !claim.Matches(earlier.AsAllocated()) {
			return nil, ledger.ErrReallocated
		}
		record.Devices, record.InheritedIDs, record.Pods = earlier.Devices, earlier.InheritedIDs, earlier.Pods
	} else {
		// Admin access holds nothing, but its reservation shows that the class admits the namespace.
		reservation, reserved := t.reservations[claim.UID]
		if !reserved || !claim.Matches(reservation.Gpus) {
			return nil, errNotReserved
		}
		if err := t.book(holders).Admit(claim.UID, reservation.Gpus); err != nil {
			return nil, err
		}
		record.Devices = reservation.Gpus
	}
	if t.pending[claim.UID] == nil {
		t.pending[claim.UID] = &Pending{Claim: record}
		t.released.Delete(claim.UID)
		t.store.Notify()
	}
	t.pending[claim.UID].calls++
	return t.pending[claim.UID], nil
}

// IsPending is false once a claim has been released since the Admit that returned pending.
func (t *Tracker) IsPending(uid string, pending *Pending) bool { return t.pending[uid] == pending }

// Withdraw ends one Admit.
func (t *Tracker) Withdraw(uid string, pending *Pending) {
	pending.calls--
	if pending.calls > 0 || !t.IsPending(uid, pending) {
		return
	}
	delete(t.pending, uid)
	// One that has been handed over holds the same as before.
	if _, prepared := t.store.Current().Claims[uid]; !prepared || t.IsDormant(uid) {
		t.store.Notify()
	}
}

// Release forgets a claim that is unprepared. The caller takes it from the checkpoint, or notifies.
func (t *Tracker) Release(uid string) {
	if _, reserved := t.reservations[uid]; reserved {
		t.released.Insert(uid)
	}
	delete(t.pending, uid)
	t.disowned.Delete(uid)
}

// Disown makes a prepared claim dormant.
func (t *Tracker) Disown(uid string) {
	if _, prepared := t.store.Current().Claims[uid]; prepared {
		t.disowned.Insert(uid)
		t.store.Notify()
	}
}

// Own undoes Disown, for a pending claim that the kubelet is about to get.
func (t *Tracker) Own(uid string) { t.disowned.Delete(uid) }

// IsDormant reports whether a claim is prepared, and the kubelet may never unprepare it.
func (t *Tracker) IsDormant(uid string) bool {
	claim, prepared := t.store.Current().Claims[uid]
	return prepared && (claim.BootID != t.bootID || t.disowned.Has(uid)) && t.pending[uid] == nil
}

// Devices returns the devices that are reserved or held, by claim.
func (t *Tracker) Devices() map[string][]v1alpha2.AllocatedGpu {
	devices := make(map[string][]v1alpha2.AllocatedGpu, len(t.reservations))
	for uid, reservation := range t.reservations {
		devices[uid] = reservation.Gpus
	}
	for uid, claim := range t.store.Current().Claims {
		devices[uid] = claim.Devices
	}
	for uid, pending := range t.pending {
		devices[uid] = pending.Devices
	}
	return devices
}

// holders returns the claims that are prepared or pending, by UID.
func (t *Tracker) holders() map[string]checkpoint.Claim {
	claims := maps.Clone(t.store.Current().Claims)
	for uid, pending := range t.pending {
		claims[uid] = pending.Claim
	}
	return claims
}

func (t *Tracker) book(holders map[string]checkpoint.Claim) *ledger.Book {
	book := t.emptyBook.Blank()
	for _, uid := range slices.Sorted(maps.Keys(holders)) {
		book.Hold(ledger.Label(uid, holders[uid].Namespace, holders[uid].Name), holders[uid].Devices)
	}
	return book
}
