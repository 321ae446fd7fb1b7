package main

import (
	"fmt"
	"strings"
	"time"
)

func (r *run) summary() string {
	var out strings.Builder
	w := r.workload
	fmt.Fprintf(&out, "\nSeed %d, %d nodes, %s, %d samples\n", r.seed, len(r.cluster.nodes), time.Since(r.began).Round(time.Second), r.samples)
	fmt.Fprintf(&out, "Pods that ran: %d of %d created (%d by parameters, %d by hand)\n", w.ran, w.created, w.ran-w.ranByHand, w.ranByHand)
	for _, kind := range podKinds {
		fmt.Fprintf(&out, "  %-18s %5d\n", kind.name, w.ranByKind[kind.name])
	}
	fmt.Fprintf(&out, "Force-deleted: %d. Evicted from a dead GPU or a reallocated claim: %d\n", w.forceDeleted, r.observer.Evictions())
	fmt.Fprintf(&out, "Preempted: %d. Waited for quota: %d\n", r.observer.Victims(), r.observer.WaitedForQuota())

	var faults int
	for _, count := range r.chaos.done {
		faults += count
	}
	fmt.Fprintf(&out, "Faults: %d\n", faults)
	for _, kind := range faultKinds {
		fmt.Fprintf(&out, "  %-18s %5d\n", kind.name, r.chaos.done[kind.name])
	}

	breaches := r.observer.Breaches()
	fmt.Fprintf(&out, "Converged after: %v\nBreaches: %d\n", r.convergences, len(breaches))
	for _, breach := range breaches {
		fmt.Fprintf(&out, "  %s\n", breach)
	}
	return out.String()
}
