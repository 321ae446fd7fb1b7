package names

import (
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"
)

// MiB returns an amount of the Memory capacity.
func MiB(amount uint64) resource.Quantity {
	return *resource.NewQuantity(int64(amount)<<20, resource.BinarySI)
}

// Count returns an amount of the Millicores or VFs capacity.
func Count(amount uint64) resource.Quantity {
	return *resource.NewQuantity(int64(amount), resource.DecimalSI)
}

// Size writes an amount of memory for people: in GiB if that is exact, and otherwise in MiB.
func Size(mib uint64) string {
	if mib > 0 && mib%512 == 0 && mib != 512 {
		return strconv.FormatFloat(float64(mib)/1024, 'f', -1, 64) + " GiB"
	}
	return strconv.FormatUint(mib, 10) + " MiB"
}
