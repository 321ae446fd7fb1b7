//go:build e2e

// Package e2e tests the driver with a real kubelet and real containers. Run it with "make e2e".
package e2e

import (
	"os"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

func TestMain(m *testing.M) {
	os.Exit(framework.Main(m))
}

type parameters = v1alpha2.GpuClaimParametersSpec

func whole(gpu framework.GPU) framework.Device {
	return framework.Device{Mode: v1alpha2.ModeWhole, GPU: gpu, MemoryMiB: gpu.MemoryMiB, Millicores: 1000}
}

func share(gpu framework.GPU, memoryMiB, millicores uint64) framework.Device {
	return framework.Device{Mode: v1alpha2.ModeShared, GPU: gpu, MemoryMiB: memoryMiB, Millicores: millicores}
}

func vf(gpu framework.GPU, memoryMiB uint64) framework.Device {
	return framework.Device{Mode: v1alpha2.ModeVF, GPU: gpu, MemoryMiB: memoryMiB}
}
