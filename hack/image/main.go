// Command image packs directories into an OCI archive of one-layer images, without a container
// engine. The same files always give the same bytes.
//
//	image --name NAME:TAG --root ARCH=DIR... --output FILE [--user USER] [--label KEY=VALUE...] [--compress] [COMMAND...]
package main

import (
	"errors"
	"fmt"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/spf13/pflag"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run() error {
	name := pflag.String("name", "", "full name of the image, with its tag")
	roots := pflag.StringToString("root", nil, "an architecture, and the directory that holds its files")
	output := pflag.String("output", "", "archive to write")
	user := pflag.String("user", "", "user that containers run as")
	labels := pflag.StringToString("label", nil, "a label of the image")
	compress := pflag.Bool("compress", false, "compress the layers, which takes longer than everything else")
	pflag.Parse()
	if *name == "" || len(*roots) == 0 || *output == "" {
		return errors.New("--name, --root and --output are required")
	}
	archive, err := pack(*name, *roots, recipe{compress: *compress, config: v1.Config{
		User:   *user,
		Cmd:    pflag.Args(),
		Env:    []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
		Labels: *labels,
	}})
	if err != nil {
		return err
	}
	return os.WriteFile(*output, archive, 0o644)
}
