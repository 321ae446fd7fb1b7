package main

import (
	"github.com/spf13/cobra"

	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/drm"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/cli"
)

func newDiscoverCommand(root *roots) *cobra.Command {
	var output string
	var vfio bool
	command := &cobra.Command{
		Use:   "discover",
		Short: "List this machine's Intel GPUs; needs no cluster and changes nothing",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			machine, err := drm.Open(root.sysfs, root.devfs)
			if err != nil {
				return err
			}
			inventory, err := discovery.Scan(machine)
			if err != nil {
				return err
			}
			if vfio {
				inventory.ExplainVFIO()
			}
			if output == "json" {
				return inventory.WriteJSON(command.OutOrStdout())
			}
			return inventory.WriteTable(command.OutOrStdout())
		},
	}
	command.Flags().VarP(cli.Choice(&output, "table", "json"), "output", "o", "the form of the list")
	command.Flags().BoolVar(&vfio, "vfio", false, "also say why a VM cannot have a GPU")
	return command
}
