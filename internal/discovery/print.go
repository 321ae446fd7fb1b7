package discovery

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
)

// WriteJSON prints the inventory for programs.
func (i Inventory) WriteJSON(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(i)
}

// WriteTable prints the inventory for people.
func (i Inventory) WriteTable(out io.Writer) error {
	var text strings.Builder
	if len(i.GPUs) == 0 {
		text.WriteString("No usable Intel GPU was found.\n")
	} else {
		text.WriteString("PCI ADDRESS\tID\tMODEL\tDRIVER\tMEMORY\tCARD\tRENDER\tVFS\tNUMA\tPARENT\n")
	}
	for _, gpu := range i.GPUs {
		text.WriteString(strings.Join(gpu.row(), "\t") + "\n")
	}
	for _, gpu := range i.GPUs {
		for _, finding := range gpu.Findings {
			fmt.Fprintf(&text, "\n%s is limited: %s.\n  Cure: %s.\n", gpu.Address, finding.Cause, finding.Cure)
		}
	}
	for _, gpu := range i.GPUs {
		if gpu.NumVFs > 0 {
			fmt.Fprintf(&text, "\n%s has %d VFs. The plugin binds its own when they are claimed. If someone else made them, they are offered in its place.\n"+
				"  Cure, in that case: write 0 to its sriov_numvfs once they are idle.\n", gpu.Address, gpu.NumVFs)
		}
	}
	for _, skipped := range i.Skipped {
		if skipped.ParentAddress != "" && skipped.Code == NoDriver {
			continue
		}
		fmt.Fprintf(&text, "\nSkipped %s: %s.\n  Cure: %s.\n", skipped.Address, skipped.Reason, skipped.Cure)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}

func (g *GPU) row() []string {
	memory, vfs, numa := "unknown", "-", "-"
	if g.Integrated {
		memory = "integrated"
	} else if g.MemoryMiB != nil {
		memory = fmt.Sprintf("%d MiB", *g.MemoryMiB)
	}
	if g.MaxVFs > 0 || g.NumVFs > 0 {
		vfs = fmt.Sprintf("%d of %d", g.NumVFs, g.MaxVFs)
	}
	if g.NUMANode != nil {
		numa = strconv.Itoa(*g.NUMANode)
	}
	return []string{
		g.Address, g.DeviceID.String(), g.Model, g.Driver, memory,
		cmp.Or(g.Card, "-"), cmp.Or(g.Render, "-"), vfs, numa, cmp.Or(g.ParentAddress, "-"),
	}
}
