// Command image packs a directory into a one-layer OCI archive, without a container engine.
// The same files always give the same bytes.
//
//	image -name NAME:TAG -root DIR -output FILE [-user USER] [COMMAND...]
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run() error {
	name := flag.String("name", "", "full name of the image, with its tag")
	root := flag.String("root", "", "directory that holds the image's files")
	output := flag.String("output", "", "archive to write")
	user := flag.String("user", "", "user that containers run as")
	flag.Parse()
	if *name == "" || *root == "" || *output == "" {
		return errors.New("-name, -root and -output are required")
	}
	archive, err := pack(*name, *root, v1.Config{
		User: *user,
		Cmd:  flag.Args(),
		Env:  []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
	})
	if err != nil {
		return err
	}
	return os.WriteFile(*output, archive, 0o644)
}
