package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/snapshot"
)

func newSnapshotCommand(root *roots) *cobra.Command {
	var output string
	command := &cobra.Command{
		Use:   "snapshot [-o FILE]",
		Short: "Save what the driver reads about this machine's Intel GPUs, for a bug report or gpu-sim",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			machine, err := drm.Open(root.sysfs, root.devfs)
			if err != nil {
				return err
			}
			taken, err := snapshot.Take(machine)
			if err != nil {
				return err
			}
			text, err := taken.Marshal()
			if err != nil {
				return err
			}
			if output != "-" {
				return os.WriteFile(output, text, 0o644)
			}
			_, err = command.OutOrStdout().Write(text)
			return err
		},
	}
	command.Flags().StringVarP(&output, "output", "o", "-", "the file to write; - is standard output")
	return command
}
