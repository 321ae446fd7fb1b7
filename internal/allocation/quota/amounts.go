// Package quota decides what claims cost, and whether a namespace's GpuQuotas have room. It does no I/O.
//
// A claim is checked twice. At its creation it is charged the most that it could get. At its allocation
// what it really gets must fit too, since offers and classes can change between the two.
package quota

import (
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Resource is something that a quota limits.
type Resource int

// The resources. Memory is in bytes.
const (
	Memory Resource = iota
	Millicores
	VFs
	resourceCount
)

// NoLimit is the limit of a resource that a quota leaves out.
const NoLimit = -1

func (r Resource) String() string { return [...]string{"memory", "millicores", "vfs"}[r] }

// Format writes an amount as a manifest would.
func (r Resource) Format(amount int64) string {
	if r == Memory {
		return resource.NewQuantity(amount, resource.BinarySI).String()
	}
	return strconv.FormatInt(amount, 10)
}

// Amounts is by Resource.
type Amounts [resourceCount]int64

// AmountsOf takes what is left out as 0.
func AmountsOf(stored v1alpha2.GpuAmounts) Amounts { return read(stored, 0) }

// Limits returns a quota's limits.
func Limits(quota *v1alpha2.GpuQuota) Amounts { return read(quota.Spec.Hard, NoLimit) }

func read(stored v1alpha2.GpuAmounts, absent int64) Amounts {
	amounts := Amounts{absent, ptr.Deref(stored.Millicores, absent), ptr.Deref(stored.VFs, absent)}
	if stored.Memory != nil {
		amounts[Memory] = stored.Memory.Value()
	}
	return amounts
}

func (a Amounts) stored() v1alpha2.GpuAmounts {
	return v1alpha2.GpuAmounts{Memory: resource.NewQuantity(a[Memory], resource.BinarySI), Millicores: &a[Millicores], VFs: &a[VFs]}
}

func (a Amounts) plus(b Amounts) Amounts {
	for r := range a {
		a[r] += b[r]
	}
	return a
}

func (a Amounts) times(factor int64) Amounts {
	for r := range a {
		a[r] *= factor
	}
	return a
}

func (a Amounts) atLeast(b Amounts) Amounts {
	for r := range a {
		a[r] = max(a[r], b[r])
	}
	return a
}

// covers reports whether a has at least b of everything.
func (a Amounts) covers(b Amounts) bool { return a.atLeast(b) == a }
