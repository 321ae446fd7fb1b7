// Command gpu-sim simulates the kernel's interface to Intel GPUs. See docs/simulator.md.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "gpu-sim",
		Short:             "Simulate the kernel's interface to Intel GPUs",
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	dir := root.PersistentFlags().String("dir", "/run/gpu-sim", "directory of the mount and the control socket")
	root.AddCommand(
		newServeCommand(dir), newWaitCommand(dir), newStatusCommand(dir),
		newInjectCommand(dir), newClearCommand(dir), newRebootCommand(dir), newDMemCommand(dir), newPresetsCommand(),
	)
	return root
}
