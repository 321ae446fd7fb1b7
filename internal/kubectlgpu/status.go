package kubectlgpu

import (
	"context"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	informers "github.com/intelgpudra/intel-gpu-dra/pkg/generated/informers/externalversions/gpu/v1alpha2"
)

const (
	redrawPause = 200 * time.Millisecond
	clearScreen = "\x1b[H\x1b[2J"
)

func (a *app) statusCommand() *cobra.Command {
	var output format
	var watch bool
	command := &cobra.Command{
		Use: "status [NODE...]", Short: "Show every GPU with its mode, use, holders and taints", ValidArgsFunction: a.completeNodes,
		Example: `  # Every GPU of the cluster
  kubectl gpu status

  # One node, with each claim and its containers, kept up to date
  kubectl gpu status node-1 -o wide --watch`,
		RunE: func(command *cobra.Command, nodes []string) error {
			c, err := a.connect(command.Context())
			if err != nil {
				return err
			}
			states, err := c.states(command.Context())
			for _, node := range nodes {
				if err == nil {
					_, err = c.state(command.Context(), node)
				}
			}
			if err != nil {
				return err
			}
			if len(states) == 0 {
				a.warn("no node has reported to namespace %s; kubectl gpu doctor says why", c.namespace)
			}
			view := statusView{only: nodes, output: output, coloured: a.coloured()}
			if watch {
				return a.watch(command.Context(), c, view)
			}
			return view.write(a.Out, states)
		},
	}
	output.addTo(command)
	command.Flags().BoolVarP(&watch, "watch", "w", false, "Show it again at each change")
	return command
}

func (a *app) watch(ctx context.Context, c cluster, view statusView) error {
	changed := make(chan struct{}, 1)
	signal := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	informer := informers.NewTypedFilteredGpuAllocationStateInformer(c.GPU, c.namespace, 0, nil, nil)
	if err := kube.Watch(ctx, informer, informers.GpuAllocationStateHandlerFuncs{
		AddFunc:    func(*v1alpha2.GpuAllocationState) { signal() },
		UpdateFunc: func(_, _ *v1alpha2.GpuAllocationState) { signal() },
		DeleteFunc: func(informers.DeletedGpuAllocationState) { signal() },
	}); err != nil {
		return err
	}
	for shown := ""; ; {
		var frame strings.Builder
		var states []*v1alpha2.GpuAllocationState
		for _, object := range informer.GetStore().List() {
			states = append(states, object.(*v1alpha2.GpuAllocationState))
		}
		if err := view.write(&frame, states); err != nil {
			return err
		}
		if frame.String() != shown {
			if _, err := io.WriteString(a.Out, a.frameBreak(view.output, shown == "")+frame.String()); err != nil {
				return err
			}
			shown = frame.String()
		}
		select {
		case <-changed:
			<-a.clock.After(redrawPause)
		case <-ctx.Done():
			return nil
		}
	}
}

func (a *app) frameBreak(output format, first bool) string {
	switch {
	case !output.isData() && printers.IsTerminal(a.Out):
		return clearScreen
	case first || output == formatJSON:
		return ""
	case output == formatYAML:
		return "---\n"
	}
	return "\n"
}
