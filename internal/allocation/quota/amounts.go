// Package quota sums up what a namespace holds, and says whether its GpuQuotas have room. It does no I/O.
//
// The planner admits twice: a pod before the scheduler allocates its claims, and then each allocation as the
// scheduler made it. Only an admitted allocation is reserved.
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
	GPUs
	resourceCount
)

// NoLimit is the limit of a resource that a quota leaves out.
const NoLimit = -1

func (r Resource) String() string { return [...]string{"memory", "millicores", "vfs", "gpus"}[r] }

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
func Limits(quota *v1alpha2.GpuQuota) Amounts { return Named(quota.Spec.Hard) }

// Named takes what is left out as NoLimit.
func Named(stored v1alpha2.GpuAmounts) Amounts { return read(stored, NoLimit) }

func read(stored v1alpha2.GpuAmounts, absent int64) Amounts {
	amounts := Amounts{absent, ptr.Deref(stored.Millicores, absent), ptr.Deref(stored.VFs, absent), ptr.Deref(stored.GPUs, absent)}
	if stored.Memory != nil {
		amounts[Memory] = stored.Memory.Value()
	}
	return amounts
}

// Stored returns the amounts as a GpuQuota has them, which leaves out those that are NoLimit.
func (a Amounts) Stored() v1alpha2.GpuAmounts {
	named := func(r Resource) *int64 {
		if a[r] == NoLimit {
			return nil
		}
		return &a[r]
	}
	stored := v1alpha2.GpuAmounts{Millicores: named(Millicores), VFs: named(VFs), GPUs: named(GPUs)}
	if a[Memory] != NoLimit {
		stored.Memory = resource.NewQuantity(a[Memory], resource.BinarySI)
	}
	return stored
}

// Plus adds a multiple of other amounts.
func (a Amounts) Plus(factor int64, b Amounts) Amounts {
	for r := range a {
		a[r] += factor * b[r]
	}
	return a
}
