// Package sriov makes, sizes and removes the virtual functions (VFs) of Intel GPUs.
//
// It serves the xe driver and the out-of-tree i915 drivers, and tells them apart by their files,
// never by a version. Work is done in three steps:
//
//	pf, err := host.Observe(address) // read the kernel's state
//	change, err := sriov.Plan(pf, layout) // decide, with no I/O
//	err = host.Apply(ctx, change) // act, and roll back after a failure
//
// All that Plan needs is in the kernel, so after a crash the same three steps finish the work.
// Callers must not run them for one GPU at the same time; different GPUs are independent.
//
// The kernel does not know whether a VF is in use, and neither does this package. The caller says
// so in [Layout.Held], and every other VF of the GPU is taken to be the caller's and idle.
//
// VF indexes count from 0, as the virtfn links do. The drivers' own files count from 1.
package sriov
