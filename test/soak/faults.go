package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/test/soak/observer"
)

// scope says which faults take turns: those of one scope on one node. All others overlap.
type scope string

const (
	// A node's records are lost one at a time, since each is rebuilt from the other.
	nodeScope         scope = "node"
	kernelScope       scope = "kernel"
	controlPlaneScope scope = "control plane"
)

type faultKind struct {
	name  string
	scope scope
	// weight is how often the kind comes in a long run, relative to the others.
	weight int
	// strike returns once the fault is over.
	strike func(striker, context.Context) error
}

var faultKinds = append([]faultKind{
	{"kill-plugin", nodeScope, 3, striker.killPlugin},
	{"replace-plugin", nodeScope, 1, striker.replacePlugin},
	{"damage-checkpoint", nodeScope, 2, striker.damageCheckpoint},
	{"delete-gas", nodeScope, 2, striker.deleteState},
	{"kill-kubelet", nodeScope, 2, striker.killKubelet},
	{"reboot", nodeScope, 1, striker.reboot},
	{"kill-leader", controlPlaneScope, 1, striker.killLeader},
	{"kill-api-server", controlPlaneScope, 1, striker.killAPIServer},
}, kernelFaults()...)

func kernelFaults() []faultKind {
	var kinds []faultKind
	for _, kind := range sim.FaultKinds() {
		weight := 1
		if kind == sim.FaultWriteFails || kind == sim.FaultWriteHangs {
			weight = 3
		}
		kinds = append(kinds, faultKind{string(kind), kernelScope, weight, func(s striker, ctx context.Context) error { return s.inject(ctx, kind) }})
	}
	return kinds
}

// fault is one planned strike.
type fault struct {
	faultKind
	node string
	// variant chooses among GPUs, files or ways to do damage.
	variant int
	lasts   time.Duration
}

func (f fault) turn() string {
	if f.scope == controlPlaneScope {
		return string(f.scope)
	}
	return string(f.scope) + " of " + f.node
}

func planFaults(seed uint64, count int, nodes []string) []fault {
	random := rand.New(rand.NewPCG(seed, 2))
	var weighted []faultKind
	for _, kind := range faultKinds {
		for range kind.weight {
			weighted = append(weighted, kind)
		}
	}
	kinds := shuffled(random, faultKinds)
	for len(kinds) < count {
		kinds = append(kinds, shuffled(random, weighted)...)
	}
	plan := make([]fault, count)
	for i := range plan {
		plan[i] = fault{kinds[i], nodes[random.IntN(len(nodes))], random.IntN(1 << 20), between(random, 2*time.Second, 8*time.Second)}
	}
	return plan
}

// chaos starts the planned faults as they fall due.
type chaos struct {
	options
	cluster  *cluster
	observer *observer.Observer
	// waiting holds the faults that are due, and plan the later ones.
	plan, waiting []fault
	busy          sets.Set[string]
	outcomes      chan outcome
	done          map[string]int
}

type outcome struct {
	fault
	err error
}

func newChaos(o options, c *cluster, watcher *observer.Observer) *chaos {
	return &chaos{
		options: o, cluster: c, observer: watcher, plan: planFaults(o.seed, o.faults, c.nodes),
		busy: sets.New[string](), outcomes: make(chan outcome, o.faults), done: map[string]int{},
	}
}

// advance spreads the faults evenly over the pods that have run.
func (c *chaos) advance(ctx context.Context, ran int) {
	for len(c.plan) > 0 && (c.faults-len(c.plan))*c.pods < ran*c.faults {
		c.waiting, c.plan = append(c.waiting, c.plan[0]), c.plan[1:]
	}
	var later []fault
	for _, f := range c.waiting {
		if c.busy.Has(f.turn()) {
			later = append(later, f)
			continue
		}
		c.busy.Insert(f.turn())
		log.Printf("Fault %s strikes the %s", f.name, f.turn())
		go func() { c.outcomes <- outcome{f, c.strike(ctx, f)} }()
	}
	c.waiting = later
}

func (c *chaos) strike(ctx context.Context, f fault) error {
	if f.scope != controlPlaneScope {
		over := c.observer.Striking(f.node)
		defer func() { over(time.Now()) }()
	}
	return f.strike(striker{f, c.cluster, c.observer, c.patience}, ctx)
}

// collect counts the faults that are over.
func (c *chaos) collect() error {
	for {
		select {
		case o := <-c.outcomes:
			if o.err != nil {
				return fmt.Errorf("fault %s on the %s: %w", o.name, o.turn(), o.err)
			}
			log.Printf("Fault %s on the %s is over", o.name, o.turn())
			c.busy.Delete(o.turn())
			c.done[o.name]++
		default:
			return nil
		}
	}
}

func (c *chaos) quiet() bool { return len(c.waiting)+len(c.busy) == 0 }
