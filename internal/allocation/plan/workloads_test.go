package plan_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// workloads is a cluster whose pods are made again when they are evicted. Each has a controller of its own.
type workloads struct {
	cluster
	// current has each one's latest pod, and makers adds another.
	current map[string]string
	makers  map[string]func()
}

func newWorkloads(t *testing.T, nodes ...string) workloads {
	return workloads{newCluster(t, nodes...), map[string]string{}, map[string]func(){}}
}

func (w workloads) deploy(name string, claim parameters, options ...option) {
	made := 0
	w.makers[name] = func() {
		made++
		w.current[name] = fmt.Sprint(name, ".", made)
		w.add(w.current[name], claim, func(pod *corev1.Pod) {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", UID: types.UID(name), Controller: new(true)}}
		}, all(options...))
	}
	w.makers[name]()
}

// rest replaces victims and lets them end, until there are no more. It reports whether that was within some rounds.
func (w workloads) rest(rounds int) bool {
	for range rounds {
		w.Settle()
		evicted := len(w.Evicted)
		ending := slices.ContainsFunc(slices.Collect(maps.Values(w.Pods)), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		for _, name := range slices.Sorted(maps.Keys(w.current)) {
			if pod := w.Pods[w.current[name]]; pod == nil || pod.DeletionTimestamp != nil {
				w.makers[name]()
			}
		}
		w.EndVictims()
		if w.Settle(); !ending && evicted == len(w.Evicted) {
			return true
		}
	}
	return false
}

func (w workloads) nodeOf(name string) string { return w.Placement()[w.current[name]] }
