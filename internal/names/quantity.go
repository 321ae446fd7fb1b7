package names

import "k8s.io/apimachinery/pkg/api/resource"

// MiB returns an amount of the Memory capacity.
func MiB(amount uint64) resource.Quantity {
	return *resource.NewQuantity(int64(amount)<<20, resource.BinarySI)
}

// Count returns an amount of the Millicores or VFs capacity.
func Count(amount uint64) resource.Quantity {
	return *resource.NewQuantity(int64(amount), resource.DecimalSI)
}
