// Command checkgpus fails if the simulator would refuse the list in the GPUS environment variable.
package main

import (
	"fmt"
	"os"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

func main() {
	list := os.Getenv("GPUS")
	if _, err := sim.ParseGPUList(list); err != nil {
		fmt.Fprintf(os.Stderr, "GPUS=%s: %v\n", list, err)
		os.Exit(1)
	}
}
