// Package report formats the simulator's state for people.
package report

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
)

// Status has a row for each PF and VF, and then the violations and the changes since boot.
func Status(s sim.Status) string {
	rows := []string{"ADDRESS\tFUNCTION\tDRIVER\tNODES\tMEMORY\tQUANTUM\tSTATE\tTENANTS"}
	add := func(address, function, driver string, nodes []string, memoryMiB, quantumMs int, state string, tenants []string) {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%d MiB\t%d ms\t%s\t%s",
			address, function, cmp.Or(driver, "-"), list(nodes), memoryMiB, quantumMs, state, list(tenants)))
	}
	for _, g := range s.GPUs {
		state := fmt.Sprintf("%d VFs", g.NumVFs)
		if g.Vanished {
			state = "vanished"
		}
		add(g.Address, g.Preset+" ("+g.Kernel+")", g.Driver, g.Nodes, g.MemoryMiB, g.QuantumMs, state, g.Tenants)
		for _, v := range g.VFs {
			add(v.Address, fmt.Sprint("  virtfn", v.Index), v.Driver, v.Nodes, v.MemoryMiB, v.QuantumMs, vfState(v), v.Tenants)
		}
	}
	var out strings.Builder
	fmt.Fprintf(&out, "%s\nViolations: %d\n", table(rows), len(s.Violations))
	for _, v := range s.Violations {
		fmt.Fprintf(&out, "  %s\n", v)
	}
	fmt.Fprintf(&out, "Changes since boot: %d\n", len(s.Leftovers))
	return out.String()
}

// Presets has a row for each preset.
func Presets() string {
	rows := []string{"PRESET\tDEVICE\tGPUS/CARD\tMEMORY\tTILES\tVFS\tKERNELS (DEFAULT FIRST)"}
	for _, p := range sim.Presets() {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%d\t%d MiB\t%d\t%d\t%s",
			p.Name, p.DeviceID, p.GPUsPerCard, p.MemoryMiB, p.Tiles, p.MaxVFs, list(p.Kernels)))
	}
	return table(rows)
}

func vfState(v sim.VFStatus) string {
	switch {
	case !v.Enabled:
		return "staged"
	case v.Scrubbing:
		return "scrubbing"
	case v.Dirty:
		return "dirty"
	}
	return "clean"
}

func list(items []string) string { return cmp.Or(strings.Join(items, ","), "-") }

func table(rows []string) string {
	var out strings.Builder
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	// Writes to a strings.Builder cannot fail.
	_, _ = fmt.Fprintln(columns, strings.Join(rows, "\n"))
	_ = columns.Flush()
	return out.String()
}
