package usage_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/pods/usage"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	gpu      = "0000:03:00.0"
	interval = 10 * time.Second
)

func share(claim string, mib uint64) usage.Device {
	return usage.Device{ID: claim, ClaimUID: claim, ClaimName: claim, AllocatedGpu: v1alpha2.AllocatedGpu{UID: gpu + "-0xe211", Mode: v1alpha2.ModeShared, Memory: mib}}
}

func tenant(name string, devices ...usage.Device) usage.Tenant {
	return usage.Tenant{UID: name, Name: name, Devices: devices}
}

func client(id, privateMiB, sharedMiB uint64) fdinfo.Client {
	return fdinfo.Client{ID: fdinfo.ID{Address: gpu, Number: id}, Memory: &fdinfo.Memory{Private: privateMiB << 20, Shared: sharedMiB << 20}}
}

func reading(clients ...fdinfo.Client) fdinfo.Reading {
	r := fdinfo.Reading{Clients: map[fdinfo.ID]fdinfo.Client{}}
	for _, c := range clients {
		r.Clients[c.ID] = c
	}
	return r
}

type readings = map[string]fdinfo.Reading

func at(scan int) time.Time { return time.Unix(1e9, 0).Add(time.Duration(scan) * interval) }

func TestMemory(t *testing.T) {
	var meter usage.Meter
	tenants := []usage.Tenant{tenant("a", share("a", 100)), tenant("b", share("b", 100))}
	measure := func(r readings) (all string) {
		for _, use := range meter.Measure(tenants, usage.Scan{Pods: r}, at(0)) {
			if use.MemoryBytes == nil {
				all += " ?"
			} else {
				all += fmt.Sprint(" ", *use.MemoryBytes>>20)
			}
		}
		return all[1:]
	}
	elsewhere, silent := client(3, 7, 0), client(4, 0, 0)
	elsewhere.Address, silent.Memory = "0000:04:00.0", nil

	// A buffer that two clients share counts once, and another GPU's not at all.
	assert.Equal(t, "0 53", measure(readings{"b": reading(client(1, 1, 50), client(2, 2, 50), elsewhere)}))
	// A client that is passed on stays with its pod while that has it.
	assert.Equal(t, "0 10", measure(readings{"a": reading(client(1, 10, 0)), "b": reading(client(1, 10, 0))}))
	assert.Equal(t, "10 0", measure(readings{"a": reading(client(1, 10, 0))}))
	assert.Equal(t, "5 0", measure(readings{"a": reading(client(9, 5, 0)), "b": reading(client(9, 5, 0))}))
	assert.Equal(t, "? ?", measure(readings{"a": reading(client(1, 10, 0), silent), "b": {Partial: true}}))
	// Neither a driver that says nothing, nor a pod that runs out of sight, is idle.
	tenants[1].Running = true
	assert.Equal(t, "? ?", measure(readings{"a": {Silent: true}}))
}

func TestEngineTime(t *testing.T) {
	with := func(id uint64, engine fdinfo.Engine) fdinfo.Client {
		c := client(id, 0, 0)
		c.Engines = map[string]fdinfo.Engine{"compute": engine}
		return c
	}
	i915 := func(id, seconds uint64) fdinfo.Client {
		return with(id, fdinfo.Engine{Busy: seconds * 1e9, Capacity: 2})
	}
	xe := func(busy, clock uint64) fdinfo.Client {
		return with(1, fdinfo.Engine{Busy: busy, Clock: clock, InCycles: true, Capacity: 4})
	}
	// want has the millicores and the seconds after each scan.
	for name, test := range map[string]struct {
		scans [][]fdinfo.Client
		want  string
	}{
		"i915 goes by the wall clock":            {[][]fdinfo.Client{{i915(1, 100)}, {i915(1, 110)}, {i915(1, 112)}}, "? 500/5 100/6"},
		"xe goes by the GPU's clock":             {[][]fdinfo.Client{{xe(0, 1000)}, {xe(800, 2000)}}, "? 200/2"},
		"a VF of xe is unknown, not idle":        {[][]fdinfo.Client{{client(1, 0, 0)}, {client(1, 0, 0)}}, "? ?"},
		"a counter that steps back counts once":  {[][]fdinfo.Client{{i915(1, 100)}, {i915(1, 90)}, {i915(1, 102)}}, "? 0/0 100/1"},
		"a clock that starts again skips a scan": {[][]fdinfo.Client{{xe(0, 9000)}, {xe(400, 1000)}, {xe(800, 2000)}}, "? ? 100/1"},
		"no pod has more than all of the time":   {[][]fdinfo.Client{{i915(1, 0), i915(2, 0)}, {i915(1, 20), i915(2, 20)}}, "? 1000/10"},
		"time outlasts clients that come and go": {[][]fdinfo.Client{{i915(1, 0)}, {i915(1, 2), i915(2, 500)}, {i915(2, 504)}, {}}, "? 100/1 200/3 0/3"},
	} {
		t.Run(name, func(t *testing.T) {
			var meter usage.Meter
			var got []string
			for i, clients := range test.scans {
				use := meter.Measure([]usage.Tenant{tenant("a", share("a", 1))}, usage.Scan{Pods: readings{"a": reading(clients...)}}, at(i))[0]
				if millicores, known := use.Millicores(); known {
					got = append(got, fmt.Sprintf("%.0f/%.0f", millicores, use.Engines["compute"].Seconds))
				} else {
					got = append(got, "?")
				}
			}
			assert.Equal(t, test.want, strings.Join(got, " "))
		})
	}
}

func TestWhoIsOver(t *testing.T) {
	x, y, whole := share("x", 90), share("y", 90), share("whole", 90)
	whole.Mode = v1alpha2.ModeWhole
	three, leaving := []usage.Tenant{tenant("a", x), tenant("b", x), tenant("c", x)}, tenant("a", x)
	leaving.Leaving = true
	for name, test := range map[string]struct {
		tenants []usage.Tenant
		uses    []uint64
		shared  uint64
		want    string
	}{
		"not a pod at its limit":                   {three[:1], []uint64{90}, 0, ""},
		"a pod above it":                           {three[:1], []uint64{91}, 0, "a"},
		"not a pod within two shares":              {[]usage.Tenant{tenant("a", x, y)}, []uint64{180}, 0, ""},
		"a pod above both, once":                   {[]usage.Tenant{tenant("a", x, y)}, []uint64{181}, 0, "a"},
		"not a share of no size, with no budget":   {[]usage.Tenant{tenant("a", x, share("y", 0))}, []uint64{999}, 0, ""},
		"not a pod with a whole GPU":               {[]usage.Tenant{tenant("a", whole)}, []uint64{999}, 0, ""},
		"nobody while a shared claim fits":         {three, []uint64{80, 5, 5}, 0, ""},
		"the largest, if the rest then fits":       {three, []uint64{40, 41, 20}, 0, "b"},
		"as many as it takes":                      {three, []uint64{70, 80, 30}, 0, "ba"},
		"nobody for a buffer that all have":        {three, []uint64{10, 10, 10}, 60, ""},
		"nobody for a pod that is leaving":         {[]usage.Tenant{leaving, tenant("b", x)}, []uint64{60, 70}, 0, ""},
		"not the neighbour of a neighbour's claim": {[]usage.Tenant{tenant("a", x), tenant("b", x, y), tenant("c", y)}, []uint64{80, 0, 500}, 0, "c"},
	} {
		t.Run(name, func(t *testing.T) {
			r, got := readings{}, ""
			for i, mib := range test.uses {
				r[test.tenants[i].UID] = reading(client(uint64(i), mib, test.shared))
			}
			standing, _ := new(usage.OveruseTracker).Note(new(usage.Meter).Measure(test.tenants, usage.Scan{Pods: r}, at(0)), nil, at(0))
			for _, overuse := range standing {
				got += overuse.Pod
			}
			assert.Equal(t, test.want, got)
		})
	}
}

func TestSharesThatNameNoMemoryHaveWhatNobodyBooked(t *testing.T) {
	a, b, sized := tenant("a", share("a", 0)), tenant("b", share("b", 0)), tenant("c", share("c", 90))
	mixed := tenant("a", share("a", 0), share("x", 90))
	for name, test := range map[string]struct {
		tenants  []usage.Tenant
		uses     []uint64
		unbooked uint64
		want     string
	}{
		"all of it":                   {[]usage.Tenant{a, b, sized}, []uint64{95, 5, 90}, 100, ""},
		"and no more":                 {[]usage.Tenant{a, sized}, []uint64{101, 0}, 100, "a: .* only the 100 MiB that nobody has booked"},
		"which may be nothing":        {[]usage.Tenant{a, b}, []uint64{13312, 0}, 0, "a: .* uses 13 GiB .*"},
		"together":                    {[]usage.Tenant{a, b}, []uint64{45, 60}, 100, "b: .* 2 pods whose shares name no memory use 105 MiB of the 100 MiB .*"},
		"once for each pod":           {[]usage.Tenant{tenant("a", share("a", 0), share("b", 0))}, []uint64{101}, 100, "a: .*"},
		"beside a share with a size":  {[]usage.Tenant{mixed, b}, []uint64{150, 40}, 100, ""},
		"but not more than with both": {[]usage.Tenant{mixed}, []uint64{191}, 100, "a: .*"},
	} {
		t.Run(name, func(t *testing.T) {
			r := readings{}
			for i, mib := range test.uses {
				r[test.tenants[i].UID] = reading(client(uint64(i), mib, 0))
			}
			uses := new(usage.Meter).Measure(test.tenants, usage.Scan{Pods: r}, at(0))
			standing, _ := new(usage.OveruseTracker).Note(uses, map[string]uint64{gpu + "-0xe211": test.unbooked}, at(0))
			var got []string
			for _, overuse := range standing {
				got = append(got, overuse.Pod+": "+overuse.Cause)
			}
			if !regexp.MustCompile("^" + test.want + "$").MatchString(strings.Join(got, "\n")) {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestAFunctionsTimeGoesToItsOnlyUser(t *testing.T) {
	vm, timed := share("vm", 0), client(1, 0, 0)
	vm.VFIO, timed.Engines = true, map[string]fdinfo.Engine{"copy": {}}
	two := []usage.Tenant{tenant("a", share("a", 1)), tenant("b", share("b", 1))}
	for name, test := range map[string]struct {
		tenants []usage.Tenant
		pods    readings
		want    string
	}{
		"a container":                    {two, readings{"a": reading(client(1, 0, 0))}, "250 0"},
		"a VM":                           {[]usage.Tenant{tenant("a", vm)}, nil, "250"},
		"neither of two":                 {two, readings{"a": reading(client(1, 0, 0)), "b": reading(client(2, 0, 0))}, "? ?"},
		"nobody while it is not open":    {two, nil, "0 0"},
		"nobody whose clients are timed": {two[:1], readings{"a": reading(timed)}, "?"},
	} {
		t.Run(name, func(t *testing.T) {
			var meter usage.Meter
			var got []string
			for i := range 2 {
				scan := usage.Scan{Pods: test.pods, Functions: map[string]map[string]fdinfo.Engine{}}
				for _, address := range usage.Untimed(test.tenants, test.pods) {
					scan.Functions[address] = map[string]fdinfo.Engine{"compute": {Busy: uint64(i) * 500, Clock: uint64(i) * 1000, InCycles: true, Capacity: 2}}
				}
				assert.Equal(t, strings.HasPrefix(test.want, "250"), len(scan.Functions) > 0)
				got = nil
				// With no time between the scans, only cycles count.
				for _, use := range meter.Measure(test.tenants, scan, at(0)) {
					millicores, known := use.Millicores()
					got = append(got, map[bool]string{true: fmt.Sprint(millicores), false: "?"}[known])
				}
			}
			assert.Equal(t, test.want, strings.Join(got, " "))
		})
	}
}

func TestOnlyAPodThatStaysOverIsReported(t *testing.T) {
	tracker, got := usage.OveruseTracker{After: 2 * interval}, ""
	for i, mib := range []uint64{91, 91, 90, 91, 92, 93, 94, 90, 91} {
		uses := new(usage.Meter).Measure([]usage.Tenant{tenant("a", share("x", 90))}, usage.Scan{Pods: readings{"a": reading(client(1, mib, 0))}}, at(i))
		standing, news := tracker.Note(uses, nil, at(i))
		assert.Equal(t, len(standing) > 0, uses[0].Over)
		for _, overuse := range standing {
			assert.Equal(t, "claim x has been over its memory for 20s: the pod uses 93 MiB of GPU "+gpu+" and asked for 90 MiB", overuse.Cause)
		}
		got += fmt.Sprint(len(standing) + len(news))
	}
	assert.Equal(t, "000002100", got)
}
