package kubectlgpu

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/hours"
)

func (a *app) showReport(report hours.Report, output format) (err error) {
	switch {
	case output.isData():
		err = encode(a.Out, output, report)
	case output == formatCSV:
		err = csv.NewWriter(a.Out).WriteAll(reportRecords(report))
	case !report.From.IsZero():
		whose := "All namespaces"
		if report.Namespace != "" {
			whose = "Namespace " + report.Namespace
		}
		a.say("%s, from %s to %s UTC", whose, report.From.Format(toTheMinute), report.Until.Format(toTheMinute))
		_, err = io.WriteString(a.Out, reportTable(report).render(a.coloured()))
	}
	if report.From.IsZero() {
		a.warn("found no GPU-hours for those days; the controller saves them every 5 minutes")
	}
	if len(report.Gaps) > 0 {
		var seconds int64
		for _, gap := range report.Gaps {
			seconds += gap.Seconds
		}
		a.warn("gaps of %s in all were not counted, and are in no figure; --by day shows them", gapLength(seconds))
	}
	return err
}

func gapLength(seconds int64) string {
	return duration.HumanDuration(time.Duration(seconds) * time.Second)
}

func gapOn(report hours.Report, day string) int64 {
	if i := slices.IndexFunc(report.Gaps, func(gap hours.Gap) bool { return gap.Day == day }); i >= 0 {
		return report.Gaps[i].Seconds
	}
	return 0
}

// hasFleetColumns is false by namespace, where the fleet's hours are rows.
func hasFleetColumns(report hours.Report) bool {
	return report.Namespace == "" && report.By != hours.ByNamespace
}

// reportLine is a row, or hours of the fleet in the place of booked ones.
type reportLine struct {
	hours.Row
	isFleet bool
}

// reportLines returns lines that add up to the last.
func reportLines(report hours.Report) (lines []reportLine) {
	for _, row := range report.Rows {
		lines = append(lines, reportLine{Row: row})
	}
	total := report.Total
	if total.Name = "(total)"; report.Namespace != "" || report.By != hours.ByNamespace || total.GPUHours == nil {
		return append(lines, reportLine{Row: total})
	}
	add := func(name string, gpu, memory *float64) {
		lines = append(lines, reportLine{hours.Row{Name: name, GPUHours: &hours.Hours{Booked: *gpu}, MemoryGiBHours: &hours.Hours{Booked: *memory}}, true})
	}
	add("(idle)", total.GPUHours.Idle, total.MemoryGiBHours.Idle)
	add("(unavailable)", total.GPUHours.Unavailable, total.MemoryGiBHours.Unavailable)
	add("(hardware)", total.GPUHours.Hardware, total.MemoryGiBHours.Hardware)
	return lines
}

// figures returns booked, used, measured, idle, unavailable and hardware. Each is nil if the line has none.
func (l reportLine) figures(h *hours.Hours) [6]*float64 {
	switch {
	case h == nil:
		return [6]*float64{}
	case l.isFleet:
		return [6]*float64{&h.Booked}
	}
	return [6]*float64{&h.Booked, h.Used, &h.Measured, h.Idle, h.Unavailable, h.Hardware}
}

func decimal(value *float64, digits int, absent string) string {
	if value == nil {
		return absent
	}
	return strconv.FormatFloat(*value, 'f', digits, 64)
}

func reportTable(report hours.Report) table {
	titles := header(strings.ToUpper(string(report.By)), "GPU-HOURS", "USED", "GiB-HOURS", "USED", "MEASURED")
	if hasFleetColumns(report) {
		titles = append(titles, header("IDLE", "UNAVAILABLE", "HARDWARE")...)
	}
	if report.By == hours.ByDay {
		titles = append(titles, cell{text: "GAP"})
	}
	rows := table{titles}
	for _, line := range reportLines(report) {
		gpu, memory := ptr.Deref(line.GPUHours, hours.Hours{}), ptr.Deref(line.MemoryGiBHours, hours.Hours{})
		unmeasured, measured := "-", "-"
		if gpu.Booked > 0 && !line.isFleet {
			unmeasured, measured = unknown, fmt.Sprintf("%.0f%%", 100*gpu.Measured/gpu.Booked)
		}
		row := header(line.Name, decimal(line.figures(line.GPUHours)[0], 2, "-"), decimal(gpu.Used, 2, unmeasured),
			decimal(line.figures(line.MemoryGiBHours)[0], 1, "-"), decimal(memory.Used, 1, unmeasured), measured)
		if hasFleetColumns(report) {
			row = append(row, header(decimal(gpu.Idle, 2, "-"), decimal(gpu.Unavailable, 2, "-"), decimal(gpu.Hardware, 2, "-"))...)
		}
		if seconds := gapOn(report, line.Name); report.By == hours.ByDay && seconds > 0 {
			row = append(row, cell{gapLength(seconds), yellow})
		}
		rows = append(rows, row)
	}
	room := max(len(time.DateOnly), rows.widths()[0]+statusWidth+gap-rows.width())
	for _, row := range rows {
		row[0].text = elide(row[0].text, room)
	}
	return rows
}

// reportRecords leaves out the total, so that a spreadsheet can sum a column.
func reportRecords(report hours.Report) [][]string {
	kinds := []string{"", "used_", "measured_"}
	if hasFleetColumns(report) {
		kinds = append(kinds, "idle_", "unavailable_", "hardware_")
	}
	titles := []string{string(report.By)}
	for _, unit := range []string{"gpu_hours", "memory_gib_hours"} {
		for _, kind := range kinds {
			titles = append(titles, kind+unit)
		}
	}
	if report.By == hours.ByDay {
		titles = append(titles, "gap_seconds")
	}
	records, lines := [][]string{titles}, reportLines(report)
	for _, line := range lines[:len(lines)-1] {
		record := []string{notAFormula(line.Name)}
		for _, unit := range []*hours.Hours{line.GPUHours, line.MemoryGiBHours} {
			figures := line.figures(unit)
			for _, figure := range figures[:len(kinds)] {
				record = append(record, decimal(figure, 6, ""))
			}
		}
		if report.By == hours.ByDay {
			record = append(record, strconv.FormatInt(gapOn(report, line.Name), 10))
		}
		records = append(records, record)
	}
	return records
}

// notAFormula keeps a spreadsheet from running what a node calls its GPU.
func notAFormula(text string) string {
	if text = plain(text); strings.ContainsAny(cmp.Or(text, "?")[:1], "=+-@ ") {
		return "'" + text
	}
	return text
}
