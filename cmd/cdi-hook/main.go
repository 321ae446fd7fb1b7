// Command cdi-hook is run by the container runtime to make a container's /dev/dri/by-path links.
// It is a program of its own so that it starts quickly.
package main

import (
	"fmt"
	"os"

	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/bypath"
)

func main() {
	if err := bypath.Run(os.Stdin, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "intel-gpu-dra: make /dev/dri/by-path links:", err)
		os.Exit(1)
	}
}
