// Command pack turns the programs that dist.sh has built into the archives of kubectl-gpu, their
// Krew manifest, and the SBOM of the release.
//
//	pack -version VERSION -url URL -image DIR -kubectl-gpu DIR -output DIR
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "pack:", err)
		os.Exit(1)
	}
}

func run() error {
	var r release
	flag.StringVar(&r.version, "version", "", "version of the release, with no leading v")
	flag.StringVar(&r.url, "url", "", "address of the directory that the archives will be in")
	flag.StringVar(&r.image, "image", "", "directory with the image's files under ARCH")
	flag.StringVar(&r.kubectlGPU, "kubectl-gpu", "", "directory with each archive's files under OS/ARCH")
	flag.StringVar(&r.output, "output", "", "directory to write to")
	flag.Parse()
	if r.version == "" || r.url == "" || r.image == "" || r.kubectlGPU == "" || r.output == "" {
		return errors.New("-version, -url, -image, -kubectl-gpu and -output are required")
	}
	return r.write()
}
