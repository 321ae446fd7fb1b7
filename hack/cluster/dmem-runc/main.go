// Command dmem-runc is runc on a kernel whose dmem controller knows the simulated GPUs. It writes a
// container's dmem.max to /run/dmem/ID, and leaves all else to runc, which would refuse that limit.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
)

const limitsDir, limitFile = "/run/dmem", "dmem.max"

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	runc, err := exec.LookPath("runc")
	if err != nil {
		return err
	}
	if slices.Contains(args, "update") {
		return update(runc, args)
	}
	if i := slices.Index(args, "--bundle"); i >= 0 {
		if err := editBundle(filepath.Join(args[i+1], "config.json"), args[len(args)-1]); err != nil {
			return err
		}
	}
	return syscall.Exec(runc, append([]string{runc}, args...), os.Environ())
}

func editBundle(config, id string) error {
	var spec specs.Spec
	data, err := os.ReadFile(config)
	if err := errors.Join(err, json.Unmarshal(data, &spec)); err != nil {
		return err
	}
	if err := takeLimit(spec.Linux.Resources, id); err != nil {
		return err
	}
	if data, err = json.Marshal(spec); err != nil {
		return err
	}
	return os.WriteFile(config, data, 0o600)
}

func update(runc string, args []string) error {
	var resources specs.LinuxResources
	data, err := io.ReadAll(os.Stdin)
	if err := errors.Join(err, json.Unmarshal(data, &resources)); err != nil {
		return err
	}
	if err := takeLimit(&resources, args[len(args)-1]); err != nil {
		return err
	}
	if data, err = json.Marshal(resources); err != nil {
		return err
	}
	command := exec.Command(runc, args...)
	command.Stdin, command.Stdout, command.Stderr = bytes.NewReader(data), os.Stdout, os.Stderr
	return command.Run()
}

func takeLimit(resources *specs.LinuxResources, id string) error {
	if resources == nil || resources.Unified[limitFile] == "" {
		return nil
	}
	limit := resources.Unified[limitFile]
	delete(resources.Unified, limitFile)
	return errors.Join(os.MkdirAll(limitsDir, 0o755), os.WriteFile(filepath.Join(limitsDir, id), []byte(limit), 0o600))
}
