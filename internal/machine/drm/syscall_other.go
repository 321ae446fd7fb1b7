//go:build !linux

package drm

import (
	"errors"
	"unsafe"
)

// ioctl lets kubectl-gpu, which imports this package and opens no GPU, build for other systems.
func ioctl(_, _ uintptr, _ unsafe.Pointer) error { return errors.ErrUnsupported }
