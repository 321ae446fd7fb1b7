//go:build e2e

package server_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/uevent"
)

// The test binary plays other parts too, chosen by these variables.
const (
	binaryVariable = "GPU_SIM_TEST_BINARY"
	listenVariable = "GPU_SIM_TEST_LISTEN"
)

// TestMain moves the tests into namespaces of their own, where they are pid 1. No fake uevent can
// then reach the machine, whatever the simulator does.
func TestMain(m *testing.M) {
	var err error
	if file, ok := os.LookupEnv(listenVariable); ok {
		err = listen(file)
	} else if os.Getenv(binaryVariable) == "" {
		err = runIsolated()
	} else if err = syscall.Mount("proc", "/proc", "proc", 0, ""); err == nil {
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runIsolated() error {
	dir, err := os.MkdirTemp("", "gpu-sim")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if out, err := exec.Command("go", "build", "-o", dir, "../../../cmd/gpu-sim").CombinedOutput(); err != nil {
		return fmt.Errorf("build gpu-sim: %w\n%s", err, out)
	}
	cmd := exec.Command(os.Args[0], os.Args[1:]...)
	cmd.Env = append(os.Environ(), binaryVariable+"="+dir+"/gpu-sim")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// With Unshareflags, Go also makes every mount private.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET, Unshareflags: syscall.CLONE_NEWNS}
	return cmd.Run()
}

// listen reads a file, prints "ready", and then prints a line for each uevent about a PCI function.
func listen(file string) error {
	events, err := uevent.Listen(context.Background())
	if err != nil {
		return err
	}
	if _, err := os.ReadFile(file); err != nil {
		return err
	}
	fmt.Println("ready")
	for e := range events {
		if e.Address() != "" {
			fmt.Println(e.Action, e.Subsystem, e.Address(), e.Wedged)
		}
	}
	return nil
}
