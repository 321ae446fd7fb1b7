package kubectlgpu

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/fleet"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	informers "github.com/intelgpudra/intel-gpu-dra/pkg/generated/informers/externalversions/gpu/v1alpha2"
)

const (
	barWidth = 10
	// fewHolders is how many a GPU's row names, without -o wide.
	fewHolders  = 3
	redrawPause = 200 * time.Millisecond
	clearScreen = "\x1b[H\x1b[2J"
)

func (a *app) statusCommand() *cobra.Command {
	var output format
	var watch bool
	command := &cobra.Command{
		Use: "status [NODE...]", Short: "Show every GPU with its mode, use, holders and taints", ValidArgsFunction: a.completeNodes,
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

type statusView struct {
	only     []string
	output   format
	coloured bool
}

func (v statusView) write(out io.Writer, states []*v1alpha2.GpuAllocationState) error {
	nodes := slices.DeleteFunc(fleet.Nodes(states), func(node fleet.Node) bool { return len(v.only) > 0 && !slices.Contains(v.only, node.Name) })
	if v.output.isData() {
		return encode(out, v.output, map[string][]fleet.Node{"nodes": nodes})
	}
	rows := table{header("NODE", "GPU", "MODEL", "MODE", "MEMORY (GiB)", "MILLICORES", "STATE", "HOLDERS", "TAINTS")}
	var notes []string
	for _, node := range nodes {
		for _, gpu := range node.GPUs {
			rows = append(rows, v.gpuRows(node.Name, gpu)...)
		}
		notes = append(notes, notesOn(node)...)
	}
	text := rows.render(v.coloured)
	if len(notes) > 0 {
		text += "\n" + strings.Join(notes, "\n") + "\n"
	}
	_, err := io.WriteString(out, text)
	return err
}

func (v statusView) gpuRows(node string, gpu fleet.GPU) [][]cell {
	id, holders := names.Address(gpu.UID), few(gpu.Holders)
	if v.output == formatWide {
		id, holders = gpu.UID, fmt.Sprint(len(gpu.Holders))
	}
	held, has, taints := gpu.Allocated, gpu.Capacity, cell{text: "-"}
	if len(gpu.Taints) > 0 {
		taints = cell{strings.Join(gpu.Taints, ","), red}
	}
	rows := [][]cell{{
		{text: node}, {text: id}, {text: strings.TrimPrefix(gpu.Product, "Data Center GPU ")}, {text: cmp.Or(string(gpu.Mode), "-")},
		bar(held.MemoryMiB, has.MemoryMiB, gib(held.MemoryMiB)+"/"+gib(has.MemoryMiB)),
		bar(held.Millicores, has.Millicores, fmt.Sprint(held.Millicores, "/", has.Millicores)),
		stateCell(gpu.State), {text: holders}, taints,
	}}
	if v.output == formatWide {
		for _, holder := range gpu.Holders {
			rows = append(rows, holderRow(holder))
		}
	}
	return rows
}

func holderRow(holder fleet.Holder) []cell {
	mode, who := "", "claim "+path.Join(holder.Namespace, holder.Claim)
	if holder.VFIO {
		mode = "vfio"
	}
	if len(holder.Users) > 0 {
		who += ": " + strings.Join(holder.Users, ",")
	}
	return []cell{{}, {}, {}, {text: mode}, {text: gib(holder.MemoryMiB)}, {text: fmt.Sprint(holder.Millicores)}, stateCell(holder.State), {text: who}}
}

// few names the first holders: by their pods if those are known, and otherwise by their claims.
func few(holders []fleet.Holder) string {
	var all []string
	for _, holder := range holders {
		if len(holder.Users) == 0 {
			holder.Users = []string{holder.Claim}
		}
		for _, user := range holder.Users {
			pod, _, _ := strings.Cut(user, "/")
			if name := path.Join(holder.Namespace, pod); !slices.Contains(all, name) {
				all = append(all, name)
			}
		}
	}
	if len(all) > fewHolders {
		all = append(all[:fewHolders], fmt.Sprint("+", len(all)-fewHolders))
	}
	return cmp.Or(strings.Join(all, ","), "-")
}

func notesOn(node fleet.Node) (notes []string) {
	if !node.Ready {
		notes = append(notes, plain(fmt.Sprintf("%s is not Ready, so its rows may be out of date: %s", node.Name, node.Message)))
	}
	for _, finding := range node.Findings {
		if !slices.ContainsFunc(node.GPUs, func(gpu fleet.GPU) bool { return names.Address(gpu.UID) == finding.PCIAddress }) {
			notes = append(notes, plain(fmt.Sprintf("%s does not offer %s: %s", node.Name, finding.PCIAddress, finding.Cause)))
		}
	}
	return notes
}

func gib(mib uint64) string {
	return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(mib)/1024), ".0")
}

// bar is empty or full only if the amount is.
func bar(held, has uint64, label string) cell {
	if has == 0 {
		return cell{text: "-"}
	}
	filled, shade := barWidth, yellow
	if held < has {
		filled, shade = min(max(int((held*barWidth+has/2)/has), int(min(held, 1))), barWidth-1), cyan
	}
	return cell{strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled) + " " + label, shade}
}

func stateCell(state fleet.State) cell {
	return cell{string(state), map[fleet.State]colour{fleet.Free: green, fleet.Reserved: yellow, fleet.Unknown: red}[state]}
}
