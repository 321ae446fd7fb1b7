// Command importer stands for another module's program that uses the API types and the client.
package main

import (
	"fmt"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned/scheme"
)

func main() {
	fmt.Println(scheme.Scheme.ObjectKinds(&v1alpha2.GpuClaimParameters{}))
}
