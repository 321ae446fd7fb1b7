//go:build bench

package bench

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan/plantest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	teamsSeed         = 1
	notebookIdleAfter = 30 * time.Minute

	wantedGain = 1.3
	wantedWait = 5 * time.Second
)

// tenants are the three teams' controllers and people. They act once a minute.
type tenants struct {
	*replay
	*day
	replicaPods []*replayPod
	jobOf       map[*replayPod]*batchJob
	// again has the jobs that were evicted, and have no new pod yet.
	again []*batchJob
	podOf map[*notebook]*replayPod
	// idleSince has the notebooks' pods that run and do nothing.
	idleSince map[*replayPod]time.Time

	// hours has the GPU-hours of real work, without those that are lost.
	hours     map[team]float64
	lost      float64
	evictions map[team]int
}

func replayDay(b *testing.B, quotaOf func(team) v1alpha2.GpuQuotaSpec) *tenants {
	t := &tenants{
		replay: newReplay(b, quotaOf), day: newDay(teamsSeed), jobOf: map[*replayPod]*batchJob{}, podOf: map[*notebook]*replayPod{},
		idleSince: map[*replayPod]time.Time{}, hours: map[team]float64{}, evictions: map[team]int{},
	}
	midnight := t.Now
	for minute := range minutesInADay {
		t.scaleService(minute)
		t.submitJobs()
		t.useNotebooks(minute)
		t.runUntil(midnight.Add(time.Duration(minute+1)*time.Minute), t.noteEviction)
		t.work(minute)
	}
	for _, p := range t.pods {
		t.endWait(p)
	}
	return t
}

func gpuHours(a ask, d time.Duration) float64 { return float64(a.size()) / wholeGPU * d.Hours() }

// work credits the part of the last minute since a pod got its node, unless it is ending by now.
func (t *tenants) work(minute int) {
	credit := func(p *replayPod) time.Duration {
		if p == nil || !p.runs() {
			return 0
		}
		// The scheduler's last try is the one that has bound it.
		ran := min(time.Minute, t.Now.Sub(p.triedAt))
		t.hours[p.team] += gpuHours(p.ask, ran)
		return ran
	}
	for _, p := range t.pods {
		if p.team == serviceTeam {
			credit(p)
		} else if j := t.jobOf[p]; j != nil {
			j.done += credit(p)
		}
	}
	for _, n := range t.notebooks {
		if n.working[minute] {
			credit(t.podOf[n])
		}
	}
}

func (t *tenants) noteEviction(victim *replayPod) {
	t.evictions[victim.team]++
	if j := t.jobOf[victim]; j != nil {
		lost := j.done % checkpointEvery
		t.hours[batchTeam], t.lost = t.hours[batchTeam]-gpuHours(j.ask, lost), t.lost+gpuHours(j.ask, lost)
		j.done, t.again = j.done-lost, append(t.again, j)
		delete(t.jobOf, victim)
	}
}

// scaleService removes the youngest replicas first.
func (t *tenants) scaleService(minute int) {
	t.replicaPods = slices.DeleteFunc(t.replicaPods, (*replayPod).isEnding)
	for len(t.replicaPods) < t.replicas[minute] {
		t.replicaPods = append(t.replicaPods, t.create(serviceTeam, ask{job: job{1, replicaMillicores, 4}}))
	}
	for _, p := range t.replicaPods[t.replicas[minute]:] {
		t.stop(p, p.grace)
	}
}

func (t *tenants) submitJobs() {
	for _, j := range t.again {
		t.jobOf[t.create(batchTeam, j.ask)] = j
	}
	t.again = nil
	waiting := 0
	for _, p := range t.pods {
		switch j := t.jobOf[p]; {
		case j == nil:
		case p.node == nil:
			waiting++
		case j.done >= j.length:
			t.hours[batchTeam] -= gpuHours(j.ask, j.done-j.length)
			t.stop(p, 0)
			delete(t.jobOf, p)
		}
	}
	for ; waiting < backlog; waiting++ {
		j := t.nextJob()
		t.jobOf[t.create(batchTeam, j.ask)] = j
	}
}

// useNotebooks starts one that was evicted again when its owner next works. It also lists the idle ones, as the plugins would.
func (t *tenants) useNotebooks(minute int) {
	idle := map[*replayNode]map[string]metav1.Time{}
	for _, n := range t.notebooks {
		p := t.podOf[n]
		switch exists := p != nil && !p.isEnding(); {
		case exists && !n.open[minute]:
			t.stop(p, p.grace)
		case !exists && (n.working[minute] || minute == 0 && n.open[0]):
			t.podOf[n] = t.create(notebookTeam, n.ask)
		}
		switch since, wasIdle := t.idleSince[p]; {
		case p == nil || !p.runs() || n.working[minute]:
			delete(t.idleSince, p)
		case !wasIdle:
			t.idleSince[p] = t.Now
		case idle[p.node] == nil:
			idle[p.node] = map[string]metav1.Time{p.name: {Time: since}}
		default:
			idle[p.node][p.name] = metav1.Time{Time: since}
		}
	}
	for _, n := range t.nodes {
		if !maps.Equal(t.Nodes[n.name].State.Spec.IdlePods, idle[n]) {
			t.UpdateNode(n.name, func(node *plantest.Node) { node.State.Spec.IdlePods = idle[n] })
		}
	}
}

func (t *tenants) done() float64 {
	return t.hours[serviceTeam] + t.hours[batchTeam] + t.hours[notebookTeam]
}

func (t *tenants) log(b *testing.B, what string) {
	var parts []string
	for _, team := range teams {
		parts = append(parts, fmt.Sprintf("%s %.0f h and %d evictions", team.name, t.hours[team], t.evictions[team]))
	}
	b.Logf("%s: %s; %.0f h lost; %d pods; longest wait %s%s", what, strings.Join(parts, ", "), t.lost, t.created, t.longestWait, t.waited)
}

func BenchmarkTeams(b *testing.B) {
	sizeOf := func(t team) v1alpha2.GpuAmounts { return v1alpha2.GpuAmounts{Millicores: new(int64(t.quota))} }
	fixed := replayDay(b, func(t team) v1alpha2.GpuQuotaSpec { return v1alpha2.GpuQuotaSpec{Hard: sizeOf(t)} })
	fixed.log(b, "Fixed quotas")
	alone := replayDay(b, func(t team) v1alpha2.GpuQuotaSpec { return v1alpha2.GpuQuotaSpec{Guaranteed: sizeOf(t)} })
	alone.log(b, "Guarantees alone")
	ours := replayDay(b, func(t team) v1alpha2.GpuQuotaSpec {
		spec := v1alpha2.GpuQuotaSpec{Guaranteed: sizeOf(t)}
		if t == notebookTeam {
			spec.IdleAfter = &metav1.Duration{Duration: notebookIdleAfter}
		}
		return spec
	})
	ours.log(b, "With idleAfter")

	longestWait := max(alone.longestWait, ours.longestWait)
	report("GPU-hours done with guarantees and idleAfter, against fixed quotas", "h", ours.done(), fixed.done(), atLeast(wantedGain))
	report("  with guarantees alone", "h", alone.done(), fixed.done(), target{})
	report("  those of the service", "h", ours.hours[serviceTeam], fixed.hours[serviceTeam], target{})
	report("Evictions in a day, against pods", "", float64(len(ours.Evicted)), float64(ours.created), target{})
	report("Longest wait within a guarantee, beyond the grace period", "s", longestWait.Seconds(), wantedWait.Seconds(), atMost(1))
	if ours.done() < wantedGain*fixed.done() || longestWait > wantedWait {
		b.Error("a target is missed")
	}
}
