package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/test/soak/observer"
)

const sampleInterval = 500 * time.Millisecond

// run samples the cluster, has the observer judge it, and then acts, again and again.
type run struct {
	options
	cluster  *cluster
	observer *observer.Observer
	workload *workload
	chaos    *chaos

	began         time.Time
	offersAtStart map[string]sets.Set[string]
	samples       int
	// convergences has how long each took.
	convergences []time.Duration
}

func newRun(o options, c *cluster) *run {
	watcher := observer.New()
	return &run{
		options: o, cluster: c, observer: watcher, workload: newWorkload(o, c, watcher), chaos: newChaos(o, c, watcher),
		began: time.Now(), offersAtStart: map[string]sets.Set[string]{},
	}
}

func (r *run) execute(ctx context.Context) error {
	if err := r.setUp(ctx); err != nil {
		return fmt.Errorf("set up: %w", err)
	}
	go r.cluster.watchStates(ctx, r.observer)
	for goal := 0; goal < r.pods; {
		goal = min(goal+r.round, r.pods)
		if err := r.stir(ctx, goal); err != nil {
			return err
		}
		if err := r.converge(ctx, "with live pods", func(observer.Sample) []string { return nil }); err != nil {
			return err
		}
	}
	return r.converge(ctx, "with nothing left", func(s observer.Sample) []string { return r.empty(ctx, s) })
}

func (r *run) setUp(ctx context.Context) error {
	if err := r.cluster.createTenants(ctx); err != nil {
		return err
	}
	r.observer.Limit(quotaNamespace, hardQuota())
	for _, o := range r.workload.menu {
		if err := o.create(ctx, r.cluster); err != nil {
			return fmt.Errorf("create %s: %w", o.name, err)
		}
	}
	return r.until(ctx, func(s observer.Sample) bool {
		for _, node := range r.cluster.nodes {
			kept, err := r.cluster.records(ctx, node)
			if err != nil || len(kept.Offers) == 0 {
				if s.At.Sub(r.began) > r.patience {
					r.observer.Overdue(fmt.Sprintf("%s has no offers (%v)", node, err))
				}
				return false
			}
			r.offersAtStart[node] = sets.New[string]()
			for _, offer := range kept.Offers {
				r.offersAtStart[node].Insert(offer.Name)
			}
		}
		return true
	})
}

// until calls act with each sample that has objects, until it returns true or something is wrong.
func (r *run) until(ctx context.Context, act func(observer.Sample) bool) error {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for answered := time.Now(); ; {
		s := r.cluster.sample(ctx)
		r.observer.Observe(s)
		r.samples++
		var done bool
		if s.Objects != nil {
			answered = s.At
			r.workload.account(ctx, s)
			done = len(r.observer.Breaches()) == 0 && act(s)
		}
		switch err := errors.Join(ctx.Err(), r.chaos.collect()); {
		case len(r.observer.Breaches()) > 0:
			return errors.New("an invariant is broken")
		case s.At.Sub(answered) > r.patience:
			return errors.New("the API server does not answer")
		case err != nil || done:
			return err
		}
		<-ticker.C
	}
}

// stir runs pods until enough have run, and the faults that were due by then are over.
func (r *run) stir(ctx context.Context, goal int) error {
	progress, lastRan := time.Now(), r.workload.ran
	return r.until(ctx, func(s observer.Sample) bool {
		ran := r.workload.ran
		if ran/100 > lastRan/100 {
			log.Printf("%d pods have run", ran)
		}
		if ran > lastRan {
			progress, lastRan = s.At, ran
		} else if s.At.Sub(progress) > r.patience {
			r.observer.Overdue(fmt.Sprintf("no pod has started for %s", r.patience))
		}
		r.chaos.advance(ctx, min(ran, goal))
		if ran >= goal && r.chaos.quiet() {
			return true
		}
		r.workload.churn(ctx, s)
		return false
	})
}

// converge waits for the fourth invariant, and for step to have no complaints.
func (r *run) converge(ctx context.Context, how string, step func(observer.Sample) []string) error {
	began := time.Now()
	reported := began
	return r.until(ctx, func(s observer.Sample) bool {
		complaints := append(step(s), r.unsettled(ctx, s)...)
		took := time.Since(began).Round(time.Second)
		switch {
		case len(complaints) == 0:
			log.Printf("Converged %s after %s", how, took)
			r.convergences = append(r.convergences, took)
		case took > r.patience:
			r.observer.Overdue(fmt.Sprintf("after %s without faults: %s", took, strings.Join(complaints, "; ")))
		case time.Since(reported) > 15*time.Second:
			reported = time.Now()
			log.Printf("Waiting for %d things, such as: %s", len(complaints), complaints[0])
		}
		return len(complaints) == 0
	})
}

func (r *run) unsettled(ctx context.Context, s observer.Sample) []string {
	records := map[string]observer.Records{}
	for _, node := range r.cluster.nodes {
		kept, err := r.cluster.records(ctx, node)
		if err != nil {
			return []string{fmt.Sprintf("the records of %s cannot be read: %v", node, err)}
		}
		kept.OffersAtStart = r.offersAtStart[node]
		records[node] = kept
	}
	planner, err := r.cluster.plannerRecords(ctx)
	if err != nil {
		return []string{fmt.Sprintf("the planner's records cannot be read: %v", err)}
	}
	return r.observer.Unsettled(s, records, planner)
}

// empty deletes the pods, and then the named claims.
func (r *run) empty(ctx context.Context, s observer.Sample) []string {
	for name := range s.Objects.Pods {
		r.workload.remove(ctx, r.workload.jobs[name], false)
	}
	if len(s.Objects.Pods)+len(s.Objects.Claims) == 0 {
		return nil
	}
	complaint := fmt.Sprintf("%d pods and %d claims are left", len(s.Objects.Pods), len(s.Objects.Claims))
	if len(s.Objects.Pods) == 0 {
		if err := r.cluster.removeClaims(ctx); err != nil {
			complaint += ": " + err.Error()
		}
	}
	return []string{complaint}
}
