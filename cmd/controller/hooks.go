package main

import (
	"github.com/spf13/cobra"

	"github.com/intelgpudra/intel-gpu-dra/internal/kube"
	"github.com/intelgpudra/intel-gpu-dra/internal/lifecycle"
)

func newAllowPrivilegedCommand() *cobra.Command {
	var common kube.Flags
	command := &cobra.Command{
		Use:   "allow-privileged",
		Short: "Label the driver's namespace so that Pod Security admits the plugin; the chart runs this",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			clients, err := common.Clients()
			if err != nil {
				return err
			}
			return lifecycle.AllowPrivileged(command.Context(), clients, common.Namespace)
		},
	}
	common.AddTo(command.Flags())
	return command
}
