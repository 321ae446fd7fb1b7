package plan_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan/plantest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

func probeFor(t testing.TB, c *plantest.Cluster, claim parameters, options ...option) plan.Probe {
	compiled, err := compile.Claim(plantest.Namespace, claim, c)
	assert.NoError(t, err)
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{}}}}
	all(options...)(pod)
	return plan.Probe{Namespace: plantest.Namespace, Spec: pod.Spec, Claim: compiled.Spec}
}

func (c cluster) count(ctx context.Context, probe plan.Probe) (plan.Capacity, error) {
	planner, snapshot := c.Listing().Load(c.Now)
	return planner.Capacity(ctx, snapshot, probe)
}

func (c cluster) capacity(t *testing.T, claim parameters, options ...option) plan.Capacity {
	t.Helper()
	capacity, err := c.count(t.Context(), probeFor(t, c.Cluster, claim, options...))
	assert.NoError(t, err)
	return capacity
}

func tell(capacity plan.Capacity) string {
	var nodes []string
	for _, n := range capacity.Nodes {
		nodes = append(nodes, fmt.Sprint(n.Name, " ", n.Fits, " ", n.Limits))
	}
	return strings.Join(nodes, ", ")
}

// started adds two pods more than should fit, and returns how many get a node.
func (c cluster) started(fits int, claim parameters, options ...option) (count int) {
	for i := range fits + 2 {
		c.add(fmt.Sprint("copy-", i), claim, options...)
	}
	c.Settle()
	for name := range c.Placement() {
		if strings.HasPrefix(name, "copy-") {
			count++
		}
	}
	return count
}

func sameModel(claim parameters) parameters {
	claim.Count, claim.Same = 2, []v1alpha2.GpuProperty{v1alpha2.PropertyModel}
	return claim
}

func TestCapacitySaysHowManyPodsStartAndWhatEndsIt(t *testing.T) {
	running := func(claim parameters) func(cluster) { return func(c cluster) { c.run("other", claim) } }
	limited := func(hard v1alpha2.GpuAmounts) func(cluster) { return func(c cluster) { c.limit(hard) } }
	const two = "flex-170:2"
	for name, test := range map[string]struct {
		gpus    string
		before  func(cluster)
		claim   parameters
		options []option
		want    string
	}{
		"whole GPUs":               {gpus: two, claim: whole(1), want: "a 2 [gpus]"},
		"a share in the way":       {gpus: two, before: running(share(1)), claim: whole(1), want: "a 1 [gpus mode]"},
		"the time of shares":       {gpus: two, before: running(share(500)), claim: share(300), want: "a 4 [millicores]"},
		"the memory of VFs":        {gpus: two, claim: vf(4096), want: "a 6 [memory]"},
		"the number of VFs":        {gpus: "arc-pro-b60", claim: parameters{Type: "vf", Memory: 512, Millicores: 10}, want: "a 7 [vfs]"},
		"VFs and then GPUs":        {gpus: "flex-170,arc-a770", claim: parameters{Type: "any", Millicores: 400}, want: "a 3 [gpus millicores]"},
		"VFs in groups":            {gpus: two, claim: parameters{Type: "vf", Count: 6, Millicores: 150}, want: "a 2 [millicores]"},
		"too few GPUs":             {gpus: two, claim: whole(3), want: "a 0 [count]"},
		"GPUs that are too small":  {gpus: two, claim: parameters{Memory: 65536}, want: "a 0 [memory]"},
		"no VFs":                   {gpus: "arc-a770", claim: vf(1024), want: "a 0 [kind]"},
		"two models":               {gpus: "flex-170:3,arc-pro-b60:3", claim: sameModel(whole(2)), want: "a 2 [same]"},
		"CPU":                      {gpus: two, claim: share(100), options: []option{cpus("10")}, want: "a 3 [cpu]"},
		"a quota":                  {gpus: two, before: limited(millicores(700)), claim: share(300), want: "a 2 [quota]"},
		"a quota of GPUs":          {gpus: two, before: limited(v1alpha2.GpuAmounts{GPUs: new(int64(1))}), claim: share(300), want: "a 3 [quota]"},
		"a quota for the smallest": {gpus: "arc-pro-b60,flex-170", before: limited(v1alpha2.GpuAmounts{Memory: new(resource.MustParse("15Gi"))}), claim: whole(1), want: "a 1 [quota]"},
		"a quota with room":        {gpus: two, before: limited(millicores(9000)), claim: whole(1), want: "a 2 [gpus]"},
		"a pod that waits":         {gpus: two, before: func(c cluster) { c.add("other", whole(1)) }, claim: whole(1), want: "a 1 [gpus]"},
		"a pod on its way":         {gpus: two, before: func(c cluster) { c.add("other", whole(1)); c.Plan() }, claim: whole(1), want: "a 1 [gpus]"},
		"a pod that fits nowhere":  {gpus: two, before: running(whole(3)), claim: whole(1), want: "a 2 [gpus]"},
		"a pod that is behind":     {gpus: two, before: func(c cluster) { c.add("other", whole(1)) }, claim: whole(1), options: []option{priority(1)}, want: "a 2 [gpus]"},
		"a large pod ahead in line": {gpus: two, claim: share(100), want: "a 0 [quota]", before: func(c cluster) {
			c.limit(millicores(1000))
			c.run("small", share(100))
			c.run("large", whole(1))
		}},
		"a hold": {gpus: two, claim: share(500), want: "a 0 [held]", before: func(c cluster) {
			c.run("victim", share(100))
			c.run("winner", whole(2), priority(1))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, test.gpus)
			if test.before != nil {
				test.before(c)
			}
			capacity := c.capacity(t, test.claim, test.options...)
			assert.Equal(t, test.want, tell(capacity))
			assert.Equal(t, "", capacity.Doubt)
			assert.Equal(t, strings.Contains(test.want, "quota"), strings.HasPrefix(capacity.OverQuota, "exceeded GpuQuota limit"))
			assert.Equal(t, capacity.Fits, c.started(capacity.Fits, test.claim, test.options...))
		})
	}
}

func TestCapacityLeavesOutNodesWhereNoPodWouldStart(t *testing.T) {
	for _, hasQuota := range []bool{false, true} {
		c := newCluster(t, "flex-170", "flex-170", "flex-170", "flex-170")
		if hasQuota {
			c.limit(millicores(9000))
		}
		c.Nodes["a"].Spec.Unschedulable, c.Nodes["b"].State.Status = true, ""
		c.Nodes["c"].Status.Allocatable[corev1.ResourcePods] = resource.MustParse("3")
		assert.Equal(t, "a 0 [nodeTaint], b 0 [plugin], c 3 [pods], d 5 [millicores]", tell(c.capacity(t, share(200))))
		assert.Equal(t, "d 5 [millicores]", tell(c.capacity(t, share(200), on("d"))))
	}
}

func TestCapacityKeepsAHoldWhosePodIsNotListed(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.run("victim", share(100), in("theirs"))
	c.run("winner", whole(2), priority(1), in("theirs"))
	listing := c.Listing()
	listing.Pods = nil
	listing.AssumeHolders()
	planner, snapshot := listing.Load(c.Now)
	capacity, err := planner.Capacity(t.Context(), snapshot, probeFor(t, c.Cluster, share(100)))
	assert.NoError(t, err)
	assert.Equal(t, "a 0 [held]", tell(capacity))
}

func TestAPodThatTheSchedulerRefusesTakesNoCapacity(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	c.limit(millicores(2000))
	c.add("refused", whole(1), ungated, func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
	})
	assert.Equal(t, 2, c.capacity(t, whole(1)).Fits)
	c.Quotas[0].Status.AdmittedPods = append(c.Quotas[0].Status.AdmittedPods, "refused")
	assert.Equal(t, 1, c.capacity(t, whole(1)).Fits)
}

func TestCapacityOfManyPodsUnderAQuota(t *testing.T) {
	c := newCluster(t, "flex-170:4", "flex-170:4")
	tiny := parameters{Millicores: 20}
	object := c.limit(millicores(20 * 333))
	capacity := c.capacity(t, tiny)
	assert.Equal(t, 333, capacity.Fits)
	assert.Equal(t, true, strings.Contains(capacity.Doubt, "quota"))

	object.Spec.Hard = v1alpha2.GpuAmounts{GPUs: new(int64(7))}
	assert.Equal(t, 7*50, c.capacity(t, tiny).Fits)

	probe := probeFor(t, c.Cluster, tiny, on("a"))
	probe.Most = new(5)
	capacity, err := c.count(t.Context(), probe)
	assert.NoError(t, err)
	assert.Equal(t, "a 5 [resourceQuota]", tell(capacity))
}

func TestCapacitySaysWhatItCannotCount(t *testing.T) {
	c := newCluster(t, "flex-170:2")
	_, err := c.count(t.Context(), probeFor(t, c.Cluster, parameters{ClassName: names.ClassMonitor}))
	assert.ErrorContains(t, err, plan.ErrNoGPU.Error())

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	capacity, err := c.count(ended, probeFor(t, c.Cluster, whole(1)))
	assert.NoError(t, err)
	assert.Equal(t, "the search was cut short", capacity.Doubt)
}

func TestAsManyPodsStartAsCapacitySays(t *testing.T) {
	machines := []string{"flex-170:2", "flex-170,arc-pro-b60", "arc-pro-b60:2,flex-170", "arc-a770:2", "flex-170,igpu"}
	claims := []parameters{
		whole(1), whole(2), share(300), {Count: 2, Millicores: 400}, vf(4096), {Type: "vf", Count: 2, Memory: 6000}, {Type: "any", Memory: 8000},
		sameModel(whole(2)), sameModel(share(400)), sameModel(vf(6000)),
	}
	quotas := []v1alpha2.GpuAmounts{millicores(2500), {GPUs: new(int64(3))}, {Memory: new(resource.MustParse("40Gi"))}, {VFs: new(int64(5))}}
	total := 0
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 14))
		c := newCluster(t, machines[random.IntN(len(machines))], machines[random.IntN(len(machines))], machines[random.IntN(len(machines))])
		if random.IntN(2) == 0 {
			c.limit(quotas[random.IntN(len(quotas))])
		}
		for i := range random.IntN(4) {
			c.run(fmt.Sprint("other-", i), claims[random.IntN(len(claims))], cpus("6"), in([]string{plantest.Namespace, "theirs"}[random.IntN(2)]))
		}
		claim, cpu := claims[random.IntN(len(claims))], cpus(fmt.Sprint(1+random.IntN(10)))
		capacity := c.capacity(t, claim, cpu)
		if started := c.started(capacity.Fits, claim, cpu); started != capacity.Fits {
			t.Errorf("seed %d: %d pods of %+v start, and the count is %s", seed, started, claim, tell(capacity))
		}
		total += capacity.Fits
	}
	assert.Equal(t, true, total > 150)
}

func TestAPodWithSameGetsANodeAndVictimsThatLeaveItGPUsAlike(t *testing.T) {
	c := newCluster(t, "flex-170,arc-pro-b60", "arc-pro-b60,flex-170:2")
	c.run("large", parameters{Memory: 20000}, on("b"))
	c.run("pair", sameModel(whole(2)))
	assert.Equal(t, placement{"large": "b", "pair": "b"}, c.Placement())

	c = newCluster(t, "arc-pro-b60,flex-170:2")
	for _, name := range []string{"on-the-b60", "on-a-flex"} {
		c.run(name, whole(1))
	}
	c.End("on-the-b60")
	c.run("pair", sameModel(whole(2)), priority(1))
	c.finish()
	assert.Equal(t, []string{"on-a-flex"}, c.victims())
	assert.Equal(t, placement{"pair": "a"}, c.Placement())
}

// BenchmarkCapacity loads and counts 1,000 nodes of eight GPUs.
func BenchmarkCapacity(b *testing.B) {
	c := cluster{plantest.New(b)}
	for i := range 1000 {
		c.AddNode(fmt.Sprint("node-", i), "flex-170:4,arc-pro-b60:4", 64)
	}
	listing := c.Listing()
	for name, claim := range map[string]parameters{
		"whole": whole(1), "share": share(50), "same": sameModel(share(50)), "vfs": {Type: "vf", Count: 8, Memory: 2048},
	} {
		for _, hard := range []int64{0, 2_000_000} {
			if c.Quotas = nil; hard > 0 {
				c.limit(millicores(hard))
			}
			listing.Quotas = c.Quotas
			b.Run(fmt.Sprint(name, "/quota=", hard), func(b *testing.B) {
				probe := probeFor(b, c.Cluster, claim)
				for b.Loop() {
					planner, snapshot := listing.Load(c.Now)
					capacity, err := planner.Capacity(b.Context(), snapshot, probe)
					assert.NoError(b, err)
					b.ReportMetric(float64(capacity.Fits), "pods")
				}
			})
		}
	}
}
