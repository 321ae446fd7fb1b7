package planner

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/metrics"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

// Metrics are the planner's. Only the leader's change.
type Metrics struct {
	planning    prometheus.Histogram
	ungated     *prometheus.CounterVec
	overQuota   prometheus.Gauge
	preemptions prometheus.Counter
	victims     *prometheus.CounterVec
}

// NewMetrics adds them to a registry.
func NewMetrics(registry prometheus.Registerer) *Metrics {
	add := promauto.With(prometheus.WrapRegistererWithPrefix(metrics.Prefix, registry))
	m := &Metrics{
		planning: add.NewHistogram(prometheus.HistogramOpts{
			Name: "planning_duration_seconds", Help: "How long a look at all waiting pods took, without its writes.", Buckets: prometheus.ExponentialBuckets(0.0001, 2, 17),
		}),
		ungated:     add.NewCounterVec(prometheus.CounterOpts{Name: "planned_pods_total", Help: "Pods that went to the scheduler, by whether a node was nominated."}, []string{"nominated"}),
		overQuota:   add.NewGauge(prometheus.GaugeOpts{Name: "pods_over_quota", Help: "Pods that wait for room in a GpuQuota."}),
		preemptions: add.NewCounter(prometheus.CounterOpts{Name: "preemptions_total", Help: "Pods for which others were evicted."}),
		victims:     add.NewCounterVec(prometheus.CounterOpts{Name: "preemption_victims_total", Help: "Pods that were evicted to make room, by the reason of their Event."}, []string{"reason"}),
	}
	m.ungated.WithLabelValues("true")
	m.ungated.WithLabelValues("false")
	for _, reason := range []v1alpha2.VictimReason{v1alpha2.VictimPreempted, v1alpha2.VictimReclaimed, v1alpha2.VictimIdle, v1alpha2.VictimMoved} {
		m.victims.WithLabelValues(string(reason))
	}
	return m
}

func (m *Metrics) countUngated(nominated bool) {
	m.ungated.WithLabelValues(strconv.FormatBool(nominated)).Inc()
}

func (m *Metrics) countWaiting(decisions []plan.Decision) {
	var overQuota float64
	for _, decision := range decisions {
		overQuota += metrics.Flag(decision.OverQuota != "")
	}
	m.overQuota.Set(overQuota)
}
