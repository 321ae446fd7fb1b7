package main

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/controller/installation"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

func newHookCommand(use, short string, run func(ctx context.Context, clients kube.Clients, namespace string) error) *cobra.Command {
	var common kube.Flags
	command := &cobra.Command{
		Use:   use,
		Short: short + "; the chart runs this",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			clients, err := common.Clients()
			if err != nil {
				return err
			}
			return run(command.Context(), clients, common.Namespace)
		},
	}
	common.AddTo(command.Flags())
	return command
}

func newAllowPrivilegedCommand() *cobra.Command {
	return newHookCommand("allow-privileged", "Label the driver's namespace so that Pod Security admits the plugin", installation.AllowPrivileged)
}

func newUninstallCommand() *cobra.Command {
	uninstall := installation.Uninstall{Clock: clock.RealClock{}}
	command := newHookCommand("before-uninstall", "Fail if a claim is live, or else have the plugins clear their nodes",
		func(ctx context.Context, clients kube.Clients, namespace string) error {
			uninstall.Clients, uninstall.Namespace = clients, namespace
			return uninstall.Run(ctx)
		})
	command.Flags().StringVar(&uninstall.SettingsConfigMap, "settings-configmap", "intel-gpu-dra-kubelet-plugin", "the ConfigMap that the plugins watch")
	addJobFlag(command, &uninstall.Job)
	command.Flags().DurationVar(&uninstall.Timeout, "timeout", 2*time.Minute, "how long the plugins may take")
	return command
}

func newLiftGatesCommand() *cobra.Command {
	lift := installation.LiftGates{Clock: clock.RealClock{}}
	command := newHookCommand("lift-gates", "Lift the planner's scheduling gate from every pod",
		func(ctx context.Context, clients kube.Clients, namespace string) error {
			lift.Clients, lift.Namespace = clients, namespace
			return lift.Run(ctx)
		})
	addJobFlag(command, &lift.Job)
	command.Flags().DurationVar(&lift.Timeout, "timeout", 2*time.Minute, "how long to try while pods keep the gate, or come with it")
	return command
}

func addJobFlag(command *cobra.Command, job *string) {
	command.Flags().StringVar(job, "job", os.Getenv("JOB_NAME"), "the Job that runs this, which does nothing if kubectl made it; by default $JOB_NAME")
}
