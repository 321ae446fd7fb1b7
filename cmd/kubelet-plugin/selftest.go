package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
)

func newSelfTestCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "self-test",
		Short: "In a container with a claim, check that its GPU has arrived and can be opened",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			node, err := cdi.CheckArrival(os.Getenv)
			if err == nil {
				command.Println("Opened", node)
			}
			return err
		},
	}
}
