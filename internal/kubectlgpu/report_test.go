package kubectlgpu

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/hours"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// gpuHours are of a GPU with 16 GiB.
func gpuHours(count int64) v1alpha2.GpuTime {
	return v1alpha2.GpuTime{MillicoreSeconds: count * 3600 * 1000, MiBSeconds: count * 3600 * 16 * 1024}
}

// storedDay has two GPUs of different models. Namespace ml has one, and web has the other for an hour.
func storedDay(month time.Month, day int, length, counted int64) v1alpha2.ClusterGpuReport {
	start := time.Date(2026, month, day, 0, 0, 0, 0, time.UTC)
	return v1alpha2.ClusterGpuReport{Day: v1alpha2.GpuDay{
		From: metav1.NewTime(start), Until: metav1.NewTime(start.Add(time.Duration(length) * time.Hour)), CountedSeconds: counted * 3600,
		GpuTotals: v1alpha2.GpuTotals{
			Models: []v1alpha2.ModelTime{
				{Model: "B60", Hardware: gpuHours(counted)}, {Model: "=odd", Hardware: gpuHours(counted), Idle: gpuHours(counted - 3), Unavailable: gpuHours(2)},
			},
			Namespaces: []v1alpha2.NamespaceTime{
				{Namespace: "ml", UID: "1", Model: "B60", Booked: gpuHours(counted), Measured: gpuHours(counted / 2), Used: gpuHours(1)},
				{Namespace: "web", UID: "2", Model: "=odd", Booked: gpuHours(1)},
			},
		},
	}}
}

// runReport runs at noon on 2 March. Nothing was counted on 28 February, or for 4 hours of 1 March.
func runReport(t *testing.T, isAdmin bool, args string) (out, warnings string) {
	return runReportOn(t, storedMonths{
		"2026-02": {storedDay(2, 27, 24, 24)}, "2026-03": {storedDay(3, 1, 24, 20), storedDay(3, 2, 12, 12)},
	}, time.Date(2026, 3, 2, 12, 3, 0, 0, time.UTC), isAdmin, args)
}

type storedMonths = map[string][]v1alpha2.ClusterGpuReport

func runReportOn(t *testing.T, months storedMonths, now time.Time, isAdmin bool, args string) (out, warnings string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch path := strings.TrimPrefix(r.URL.Path, "/apis/gpu.resource.intel.com/v1alpha2/"); {
		case path == "clustergpureports" && isAdmin:
			_, month, isOne := strings.Cut(r.URL.Query().Get("labelSelector"), "=")
			days := months[month]
			if !isOne {
				days = months["2026-02"][:1]
			}
			_ = json.NewEncoder(w).Encode(v1alpha2.ClusterGpuReportList{Items: days})
		case path == "namespaces/ml/gpureports":
			_ = json.NewEncoder(w).Encode(v1alpha2.GpuReportList{Items: []v1alpha2.GpuReport{
				{Days: hours.NewMonth(months["2026-02"]).View("1")}, {Days: hours.NewMonth(months["2026-03"]).View("1")},
			}})
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	defer server.Close()
	var stdout, stderr strings.Builder
	code := Run(t.Context(), genericiooptions.IOStreams{Out: &stdout, ErrOut: &stderr}, clocktesting.NewFakeClock(now),
		append([]string{"report", "--kubeconfig", os.DevNull, "--server", server.URL, "--driver-namespace", "dra"}, strings.Fields(args)...))
	assert.Equal(t, strings.HasPrefix(stderr.String(), "error:"), code != 0)
	return stdout.String(), stderr.String()
}

func TestReport(t *testing.T) {
	for args, c := range map[string]struct{ want, wantGaps string }{
		"": {`All namespaces, from 2026-02-27 00:00 to 2026-03-02 12:00 UTC
			NAMESPACE GPU-HOURS USED GiB-HOURS USED MEASURED
			ml 56.00 3.00 896.0 48.0 50%
			web 3.00 ? 48.0 ? 0%
			(idle) 47.00 - 752.0 - -
			(unavailable) 6.00 - 96.0 - -
			(hardware) 112.00 - 1792.0 - -`, "28h"},
		"--by model --since 1d": {`All namespaces, from 2026-03-02 00:00 to 2026-03-02 12:00 UTC
			MODEL GPU-HOURS USED GiB-HOURS USED MEASURED IDLE UNAVAILABLE HARDWARE
			=odd 1.00 ? 16.0 ? 0% 9.00 2.00 12.00
			B60 12.00 1.00 192.0 16.0 50% 0.00 0.00 12.00
			(total) 13.00 1.00 208.0 16.0 46% 9.00 2.00 24.00`, ""},
		"--by day -n ml --since 3d": {`Namespace ml, from 2026-02-28 00:00 to 2026-03-02 12:00 UTC
			DAY GPU-HOURS USED GiB-HOURS USED MEASURED GAP
			2026-02-28 - - - - - 24h
			2026-03-01 20.00 1.00 320.0 16.0 50% 4h
			2026-03-02 12.00 1.00 192.0 16.0 50%
			(total) 32.00 2.00 512.0 32.0 50%`, "28h"},
		"--since 2026-02-01 --until 2026-02-27 -o csv": {`namespace,gpu_hours,used_gpu_hours,measured_gpu_hours,memory_gib_hours,used_memory_gib_hours,measured_memory_gib_hours
			ml,24.000000,1.000000,12.000000,384.000000,16.000000,192.000000
			web,1.000000,,0.000000,16.000000,,0.000000
			(idle),21.000000,,,336.000000,,
			(unavailable),2.000000,,,32.000000,,`, ""},
		"--by day -n web --since 2026-02-28 --until 2026-02-28 -o csv": {`day,gpu_hours,used_gpu_hours,measured_gpu_hours,memory_gib_hours,used_memory_gib_hours,measured_memory_gib_hours,gap_seconds
			2026-02-28,,,,,,,86400`, "24h"},
		"--by model -n web --since 1h -o csv": {`model,gpu_hours,used_gpu_hours,measured_gpu_hours,memory_gib_hours,used_memory_gib_hours,measured_memory_gib_hours
			'=odd,1.000000,,0.000000,16.000000,,0.000000`, ""},
		"-n web --since 2d -o json": {`{ "by": "namespace", "namespace": "web", "from": "2026-03-01T00:00:00Z", "until": "2026-03-02T12:00:00Z",
			"rows": [ { "name": "web", "gpuHours": { "booked": 2, "measured": 0 }, "memoryGiBHours": { "booked": 32, "measured": 0 } } ],
			"total": { "gpuHours": { "booked": 2, "measured": 0 }, "memoryGiBHours": { "booked": 32, "measured": 0 } },
			"gaps": [ { "day": "2026-03-01", "seconds": 14400 } ] }`, "4h"},
	} {
		t.Run(args, func(t *testing.T) {
			out, warnings := runReport(t, true, args)
			assert.Equal(t, strings.Fields(c.want), strings.Fields(out))
			if c.wantGaps != "" {
				c.wantGaps = "warning: gaps of " + c.wantGaps + " in all were not counted, and are in no figure; --by day shows them\n"
			}
			assert.Equal(t, c.wantGaps, warnings)
		})
	}
}

func TestATenantsReportIsWhatAnAdminSeesOfThem(t *testing.T) {
	for _, by := range reportGroupings() {
		want, _ := runReport(t, true, "-n ml -o json --by "+by)
		got, _ := runReport(t, false, "-n ml -o json --by "+by)
		assert.Equal(t, want, got)
		assert.Equal(t, true, strings.Contains(got, `"booked": 56`))
	}
}

func TestReportSaysWhatIsWrong(t *testing.T) {
	for args, want := range map[string]string{
		"-n web":                   "ask for the ClusterRole intel-gpu-dra-report",
		"-n ml -A":                 "ask for the ClusterRole intel-gpu-dra-report",
		"--by pod":                 "namespace, model or day",
		"-o wide":                  "csv, json or yaml",
		"--since 13m":              "a number of days",
		"--since 0d":               "a number of days",
		"--since -3d":              "a number of days",
		"--since 99999999999d":     "a number of days",
		"--until yesterday":        "a date such as",
		"--until 2025-01-01":       "is after the last",
		"--since 2026-03-03 -n ml": "is after the last",
		"--since 2020-01-01 --until 2020-02-01 -n ml": "warning: found no GPU-hours",
	} {
		if out, message := runReport(t, false, args); out != "" || !strings.Contains(message, want) {
			t.Errorf("%s gives %q and %q, want %q", args, out, message, want)
		}
	}
}

func TestTheTimeSinceAControllerStoppedIsAGap(t *testing.T) {
	now := time.Date(2026, 3, 2, 18, 0, 0, 0, time.UTC)
	report := hours.Summarize([]v1alpha2.GpuDay{storedDay(3, 2, 12, 12).Day}, hours.Query{By: hours.ByDay, Last: hours.DayOf(now)}, now)
	assert.Equal(t, []hours.Gap{{Day: "2026-03-02", Seconds: 6 * 3600}}, report.Gaps)
}

func TestAYearOfALargeFleetFitsTheTerminal(t *testing.T) {
	day, most := storedDay(3, 2, 12, 10).Day, gpuHours(8000*24*427)
	day.Models = []v1alpha2.ModelTime{{Model: strings.Repeat("m", 48), Hardware: most, Idle: most, Unavailable: most}}
	day.Namespaces = []v1alpha2.NamespaceTime{{Namespace: strings.Repeat("n", 63), Model: day.Models[0].Model, Booked: most, Measured: most, Used: most}}
	for _, by := range reportGroupings() {
		report := hours.Summarize([]v1alpha2.GpuDay{day}, hours.Query{By: hours.By(by), Last: day.From.Time}, day.Until.Time)
		for line := range strings.SplitSeq(reportTable(report).render(false), "\n") {
			if utf8.RuneCountInString(line) > 120 {
				t.Errorf("%q is too long", line)
			}
		}
	}
}

func TestAReportAtTheTurnOfTheMonthSaysWhatItLacks(t *testing.T) {
	const february = "--since 2026-02-27 --until 2026-02-28 -o csv"
	for sentence, c := range map[string]struct {
		march      []v1alpha2.ClusterGpuReport
		args, want string
	}{
		"what is yet to be saved is no gap": {nil, "--since 1d", "warning: found no GPU-hours for those days; the controller saves them every 5 minutes\n"},
		"a bill that ends early says so":    {nil, february, "warning: the time after 2026-02-28 23:00 UTC has not been saved yet, and is in no figure\n"},
		"a later day shows that it is a gap": {
			[]v1alpha2.ClusterGpuReport{storedDay(3, 1, 0, 0)}, february, "warning: gaps of 60m in all were not counted, and are in no figure; --by day shows them\n",
		},
	} {
		t.Run(sentence, func(t *testing.T) {
			months := storedMonths{"2026-02": {storedDay(2, 27, 24, 24), storedDay(2, 28, 23, 23)}, "2026-03": c.march}
			_, warnings := runReportOn(t, months, time.Date(2026, 3, 1, 0, 3, 0, 0, time.UTC), true, c.args)
			assert.Equal(t, c.want, warnings)
		})
	}
}
