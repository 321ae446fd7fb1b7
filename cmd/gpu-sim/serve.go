package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/server"
)

func newServeCommand(dir *string) *cobra.Command {
	var gpus, machineFile, watchProc string
	cmd := &cobra.Command{
		Use:     "serve (--gpus LIST | --machine FILE)",
		Short:   "Mount a simulated machine at DIR/root until terminated",
		Example: "  gpu-sim serve --gpus flex-170:2,arc-pro-b60:1",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			load, source := sim.ParseGPUList, gpus
			if cmd.Flags().Changed("machine") {
				load, source = sim.LoadMachine, machineFile
			}
			machine, err := load(source)
			if err != nil {
				return err
			}
			return server.Run(cmd.Context(), server.Config{
				Machine: machine, Dir: *dir, WatchProc: watchProc,
				Logger: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)),
			})
		},
	}
	cmd.Flags().StringVar(&gpus, "gpus", "", "comma-separated PRESET:COUNT pairs")
	cmd.Flags().StringVar(&machineFile, "machine", "", "machine file, or snapshot from kubelet-plugin")
	cmd.Flags().StringVar(&watchProc, "watch-proc", "", "proc file system whose processes count as tenants and get uevents, usually /proc")
	cmd.MarkFlagsOneRequired("gpus", "machine")
	cmd.MarkFlagsMutuallyExclusive("gpus", "machine")
	return cmd
}
