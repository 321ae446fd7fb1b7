// Package kernel holds the simulator and internal/machine/pci to what Linux does. Its tests run on the
// simulator, and with the kernel build tag also on the guest that hack/test-kernel.sh boots.
package kernel
