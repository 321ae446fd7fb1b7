package plan_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan/plantest"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// idle has a pod's plugin say that it has been idle for some time.
func (c cluster) idle(name string, since time.Duration) {
	c.UpdateNode(c.Placement()[name], func(n *plantest.Node) {
		if n.State.Spec.IdlePods == nil {
			n.State.Spec.IdlePods = map[string]metav1.Time{}
		}
		n.State.Spec.IdlePods[name] = metav1.NewTime(c.Now.Add(-since))
	})
}

func (c cluster) allowIdling(namespace string) *v1alpha2.GpuQuota {
	object := c.guarantee(namespace, v1alpha2.GpuAmounts{})
	object.Spec.IdleAfter = &metav1.Duration{Duration: time.Hour}
	return object
}

func TestAnIdlePodGivesWayOnlyAfterItsTimeAndToAPodThatWaits(t *testing.T) {
	c := newCluster(t, "flex-170:3")
	c.allowIdling("notebooks").Spec.Guaranteed = gpus(2)
	c.run("unmeasured", whole(1), in("notebooks"))
	c.run("idle", whole(1), in("notebooks"), priority(urgent))
	c.run("no-rule", whole(1), in("other"))
	c.idle("no-rule", 100*time.Hour)
	c.idle("idle", 50*time.Minute)
	due := c.Now.Add(10 * time.Minute)
	c.run("waiting", share(100))
	c.Now = c.Now.Add(5 * time.Minute)
	result := c.Plan()
	assert.Equal(t, 0, len(c.Evicted)+len(result.Idle))
	assert.Equal(t, due, result.Again)

	c.End("waiting")
	c.Now = due
	c.Settle()
	assert.Equal(t, "idle", c.Plan().Idle[0].Name)
	assert.Equal(t, 0, len(c.Evicted))

	c.run("later", vf(1024))
	c.finish()
	assert.Equal(t, map[string]v1alpha2.VictimReason{"idle": v1alpha2.VictimIdle}, c.Reasons)
	assert.Equal(t, "a", c.Placement()["later"])
}

func TestAnIdlePodGivesItsQuotaToAPodOfItsNamespace(t *testing.T) {
	c := newCluster(t, "flex-170", "flex-170:2")
	c.allowIdling(plantest.Namespace).Spec.Hard = gpus(1)
	c.run("idle", whole(1), on("b"))
	c.idle("idle", time.Hour)
	c.run("waiting", whole(1))
	c.finish()
	assert.Equal(t, []string{"idle"}, c.victims())
	assert.Equal(t, placement{"waiting": "b"}, c.Placement())
}

func TestAPodThatGoesBackToWorkInTimeStays(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.allowIdling("notebooks")
	c.run("idle", whole(1), in("notebooks"))
	c.idle("idle", time.Hour)
	c.Nodes["a"].Silent = true
	c.run("waiting", whole(1))
	assert.Equal(t, 1, c.holds())
	c.Nodes["a"].State.Spec.IdlePods = nil
	c.Wake(c.Nodes["a"])
	c.Settle()
	assert.Equal(t, 0, len(c.Evicted)+c.holds())
}

func TestTheReplacementOfAnIdlePodTakesNothingBack(t *testing.T) {
	w := newWorkloads(t, "flex-170:2")
	w.allowIdling("notebooks").Spec.Guaranteed = gpus(2)
	w.guarantee("batch", v1alpha2.GpuAmounts{})
	for _, name := range []string{"x", "y"} {
		w.deploy(name, whole(1), in("notebooks"), priority(urgent))
		w.Settle()
		w.idle(w.current[name], time.Hour)
	}
	w.deploy("job", whole(1), in("batch"))
	assert.Equal(t, true, w.rest(5))
	w.Restart()
	w.Now = w.Now.Add(time.Hour)
	assert.Equal(t, true, w.rest(5))
	assert.Equal(t, []string{"y.1"}, w.Evicted)

	w.add("next", whole(1), in("batch"), func(pod *corev1.Pod) { pod.Spec.PreemptionPolicy = new(corev1.PreemptNever) })
	delete(w.current, "job")
	w.End("job.1")
	w.Settle()
	assert.Equal(t, placement{"x.1": "a", "next": "a"}, w.Placement())

	// Its user is back, and deletes it.
	w.End("y.2")
	w.UpdateNode("a", func(n *plantest.Node) { n.State.Spec.IdlePods = nil })
	assert.Equal(t, true, w.rest(5))
	assert.Equal(t, placement{"x.1": "a", "y.3": "a"}, w.Placement())
}

func TestAWinnerOverAnIdlePodIsNotEvictedAtOnce(t *testing.T) {
	c := newCluster(t, "flex-170")
	c.allowIdling("notebooks").Spec.Guaranteed = gpus(1)
	c.run("idle", whole(1), in("notebooks"))
	c.run("job", whole(1), in("batch"))
	c.run("next", whole(1), in("notebooks"))
	c.idle("idle", time.Hour)
	c.Settle()
	c.finish()
	assert.Equal(t, []string{"idle"}, c.Evicted)
}

func TestANewLeaderKnowsTheReplacementOfAnIdlePod(t *testing.T) {
	w := newWorkloads(t, "flex-170")
	w.allowIdling("notebooks").Spec.Guaranteed = gpus(1)
	w.deploy("x", whole(1), in("notebooks"))
	w.Settle()
	w.idle("x.1", time.Hour)
	w.run("job", whole(1), in("batch"))
	w.EndVictims()
	w.makers["x"]()
	w.Restart()
	w.rest(5)
	assert.Equal(t, []string{"x.1"}, w.Evicted)
}

func TestAJobsLateReplacementOfAnIdlePodTakesNothingBack(t *testing.T) {
	w := newWorkloads(t, "flex-170")
	w.allowIdling("notebooks").Spec.Guaranteed = gpus(1)
	w.deploy("x", whole(1), in("notebooks"), ownedBy("Job"))
	w.Settle()
	w.idle("x.1", time.Hour)
	w.run("job", whole(1), in("batch"))
	w.finish()
	// A Job backs off for 80 seconds after its fourth failure.
	w.Now = w.Now.Add(80 * time.Second)
	w.rest(5)
	assert.Equal(t, []string{"x.1"}, w.Evicted)
}
