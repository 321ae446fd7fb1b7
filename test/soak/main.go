// Command soak runs random pods and faults on the local cluster, and fails if the observer sees a
// breach. hack/soak.sh starts the cluster for it, and runs it from the root of the checkout.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type options struct {
	seed                          uint64
	pods, faults, inFlight, round int
	patience                      time.Duration
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", 1, "decides the pods and the faults, though not their timing")
	flag.IntVar(&o.pods, "pods", 60, "how many pods must have run with their devices open")
	flag.IntVar(&o.faults, "faults", len(faultKinds), "how many faults to inject; each kind comes once before any comes again")
	flag.IntVar(&o.inFlight, "in-flight", 24, "how many pods exist at a time")
	flag.IntVar(&o.round, "round", 500, "after how many pods the faults pause until all has converged")
	flag.DurationVar(&o.patience, "patience", 5*time.Minute, "how long a start or convergence may take")
	flag.Parse()
	log.SetFlags(log.Ltime | log.LUTC)

	if err := soak(o); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func soak(o options) error {
	if min(o.pods, o.inFlight, o.round) < 1 || o.faults < 0 || o.patience <= 0 || flag.NArg() > 0 {
		return errors.New("-pods, -in-flight, -round and -patience must be positive, -faults not negative, and there are no arguments")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	c, err := connect()
	if err != nil {
		return err
	}
	r := newRun(o, c)
	err = r.execute(ctx)
	fmt.Print(r.summary())
	return err
}
