package usage_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/pods/usage"
)

// moment is what one scan finds of pod a.
type moment struct {
	tenant usage.Tenant
	scan   usage.Scan
	now    time.Time
}

func started(name string, devices ...usage.Device) usage.Tenant {
	t := tenant(name, devices...)
	t.Started, t.Running, t.Containers = true, true, []string{"main"}
	return t
}

func timed(id uint64, busy time.Duration) fdinfo.Client {
	c := client(id, 1024, 0)
	c.Engines = map[string]fdinfo.Engine{"compute": {Busy: uint64(busy), Capacity: 4}, "copy": {Capacity: 1}}
	return c
}

func TestSinceWhenAPodIsIdle(t *testing.T) {
	const vf = "0000:04:00.1"
	has := func(clients ...fdinfo.Client) func(*moment) {
		return func(m *moment) { m.scan.Pods["a"] = reading(clients...) }
	}
	cycles := func(busy, clock uint64) map[string]fdinfo.Engine {
		return map[string]fdinfo.Engine{"compute": {Busy: busy, Clock: clock, InCycles: true, Capacity: 1}}
	}
	onXe := func(busy, clock uint64) func(*moment) {
		return has(fdinfo.Client{ID: fdinfo.ID{Address: gpu}, Engines: cycles(busy, clock)})
	}
	withVF := func(counters map[string]fdinfo.Engine) func(*moment) {
		return func(m *moment) {
			device := share("vf", 1)
			device.UID = vf + "-0xe211"
			m.tenant.Devices = append(m.tenant.Devices, device)
			has(timed(1, time.Second), fdinfo.Client{ID: fdinfo.ID{Address: vf}})(m)
			m.scan.Functions = map[string]map[string]fdinfo.Engine{vf: counters}
		}
	}
	resting := func(milliseconds uint64) func(*moment) {
		return func(m *moment) {
			m.scan.Residency = map[string]fdinfo.Residency{gpu: {"render": milliseconds, "media": uint64(m.now.UnixMilli())}}
		}
	}
	// Each key changes the scan of that number. Otherwise the pod holds memory, and its counter stands still.
	type changes map[int]func(*moment)
	once := func(change func(*moment)) changes { return changes{2: change} }
	from := func(first int, change func(*moment)) changes {
		all := changes{}
		for i := first; i < 5; i++ {
			all[i] = change
		}
		return all
	}
	// want has the seconds after each scan.
	for name, test := range map[string]struct {
		changes changes
		want    string
	}{
		"holding memory is idle":          {nil, "? 10 20 30 40"},
		"so is having nothing open":       {from(0, has()), "? 10 20 30 40"},
		"and a trace of work":             {from(2, has(timed(1, time.Second+time.Millisecond))), "? 10 20 30 40"},
		"a little more is work":           {from(2, has(timed(1, time.Second+2*time.Millisecond))), "? 10 0 10 20"},
		"a counter that steps back":       {from(2, has(timed(1, 0))), "? 10 ? 10 20"},
		"a client that comes":             {from(2, has(timed(1, time.Second), timed(2, 0))), "? 10 ? 10 20"},
		"a client that goes":              {from(2, has()), "? 10 ? 10 20"},
		"a client in place of another":    {from(2, has(timed(2, time.Second))), "? 10 ? 10 20"},
		"a client with no counters":       {once(has(client(1, 1, 0))), "? 10 ? ? 10"},
		"a container that has restarted":  {from(2, func(m *moment) { m.tenant.Containers = []string{"again"} }), "? 10 ? 10 20"},
		"a pod that has not started":      {from(0, func(m *moment) { m.tenant.Started = false }), "? ? ? ? ?"},
		"a pod with no container running": {once(func(m *moment) { m.tenant.Running = false }), "? 10 ? ? 10"},
		"a pod out of sight":              {from(0, func(m *moment) { m.scan.Pods = nil }), "? ? ? ? ?"},
		"a partial reading":               {from(0, func(m *moment) { m.scan.Pods["a"] = fdinfo.Reading{Partial: true} }), "? ? ? ? ?"},
		"a driver that says nothing":      {from(0, func(m *moment) { m.scan.Pods["a"] = fdinfo.Reading{Silent: true} }), "? ? ? ? ?"},
		"a VM":                            {from(0, func(m *moment) { m.tenant.Devices[0].VFIO = true }), "? ? ? ? ?"},
		"a scan that has failed":          {once(func(m *moment) { m.tenant = usage.Tenant{} }), "? 10 ? 10"},
		"a long gap":                      {from(2, func(m *moment) { m.now = m.now.Add(time.Minute) }), "? 10 ? 10 20"},
		"a clock that is set back":        {from(2, func(m *moment) { m.now = m.now.Add(-time.Hour) }), "? 10 ? 10 20"},
		"a second device that is unknown": {from(0, withVF(nil)), "? ? ? ? ?"},
		"a GPU that cannot rest":          {from(0, resting(0)), "? 10 20 30 40"},
		"work that the counters do not show yet": {
			changes{0: resting(1), 1: resting(2), 2: resting(2), 3: resting(2), 4: resting(3)}, "? 10 ? ? 10",
		},
		"another pod's work keeps the GPU awake": {from(0, func(m *moment) {
			resting(1)(m)
			m.scan.Pods["b"] = reading(timed(2, m.now.Sub(at(0))))
		}), "? 10 20 30 40"},
		"a VF goes by its PF's counters": {
			changes{0: withVF(cycles(0, 0)), 1: withVF(cycles(0, 1e6)), 2: withVF(cycles(500, 2e6)), 3: withVF(cycles(500, 3e6)), 4: withVF(nil)}, "? 10 0 10 ?",
		},
		"a GPU whose clock starts again": {changes{0: onXe(7, 9e6), 1: onXe(7, 1e6), 2: onXe(8, 2e6), 3: onXe(9, 1e6), 4: onXe(9, 2e6)}, "? 10 20 0 10"},
	} {
		t.Run(name, func(t *testing.T) {
			var meter usage.Meter
			var tracker usage.IdleTracker
			var got []string
			for i := range 5 {
				m := moment{started("a", share("a", 1)), usage.Scan{Pods: readings{"a": reading(timed(1, time.Second))}}, at(i)}
				if change := test.changes[i]; change != nil {
					change(&m)
				}
				tenants := []usage.Tenant{m.tenant}
				uses := meter.Measure(tenants, m.scan, m.now)
				tracker.Note(uses, tenants, m.scan, m.now, time.Minute)
				if len(uses) == 0 {
					continue
				}
				idle, known := uses[0].Idle(m.now)
				got = append(got, map[bool]string{true: fmt.Sprint(idle.Seconds()), false: "?"}[known])
				_, listed := tracker.IdleFor(2 * interval)["a"]
				assert.Equal(t, idle >= 2*interval, listed)
				assert.Equal(t, uses[0].IdleSince, uses[len(uses)-1].IdleSince)
			}
			assert.Equal(t, test.want, strings.Join(got, " "))
		})
	}
}

func TestAClientThatTwoPodsHaveKeepsBothAtWork(t *testing.T) {
	var tracker usage.IdleTracker
	tenants := []usage.Tenant{started("a", share("x", 1)), started("b", share("x", 1)), started("c", share("x", 1))}
	for i := range 2 {
		shared := reading(timed(1, time.Duration(i)*time.Second))
		tracker.Note(nil, tenants, usage.Scan{Pods: readings{"a": shared, "b": shared, "c": reading()}}, at(i), time.Minute)
	}
	assert.Equal(t, map[string]metav1.Time{"c": {Time: at(0)}}, tracker.IdleFor(0))
}

func TestTheListHasThoseIdleForLongestInWholeSeconds(t *testing.T) {
	var tracker usage.IdleTracker
	var tenants []usage.Tenant
	pods := readings{}
	for i := range 300 {
		name := fmt.Sprint(1000 - i)
		tenants, pods[name] = append(tenants, started(name, share(name, 1))), reading()
		tracker.Note(nil, tenants, usage.Scan{Pods: pods}, at(i).Add(time.Millisecond), time.Minute)
	}
	listed := tracker.IdleFor(0)
	assert.Equal(t, 256, len(listed))
	assert.Equal(t, at(0).Add(time.Second), listed["1000"].Time)
	assert.Equal(t, at(255).Add(time.Second), listed["745"].Time)
}

func TestAPodHasStartedOnceItsInitContainersAreDone(t *testing.T) {
	claims := usage.Claims{{Name: "claim"}: {share("claim", 1)}}
	for phase, want := range map[corev1.PodPhase]bool{corev1.PodPending: false, corev1.PodRunning: true} {
		tenants, _ := claims.Tenants([]*corev1.Pod{{
			Spec: corev1.PodSpec{
				ResourceClaims: []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: new("claim")}},
				Containers:     []corev1.Container{{Resources: corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: "gpu"}}}}},
			},
			Status: corev1.PodStatus{Phase: phase, InitContainerStatuses: []corev1.ContainerStatus{{ContainerID: "containerd://init"}}},
		}})
		assert.Equal(t, want, tenants[0].Started)
		assert.Equal(t, []string{"init"}, tenants[0].Containers)
	}
}
