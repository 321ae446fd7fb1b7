package plan

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// hostPortPrefix starts the name under which a host port counts as a resource, of which each node has one.
const hostPortPrefix = "port:"

// resources is what a node has besides its GPUs, or what pods ask of that.
type resources struct {
	milliCPU, memory, pods int64
	other                  map[corev1.ResourceName]int64
}

func resourcesOf(list corev1.ResourceList) (r resources) {
	for name, quantity := range list {
		switch name {
		case corev1.ResourceCPU:
			r.milliCPU = quantity.MilliValue()
		case corev1.ResourceMemory:
			r.memory = quantity.Value()
		case corev1.ResourcePods:
			r.pods = quantity.Value()
		default:
			r.set(name, quantity.Value())
		}
	}
	return r
}

func (r *resources) set(name corev1.ResourceName, amount int64) {
	if r.other == nil {
		r.other = map[corev1.ResourceName]int64{}
	}
	r.other[name] = amount
}

// plus adds a multiple of other resources.
func (r resources) plus(factor int64, b resources) resources {
	r.milliCPU, r.memory, r.pods = r.milliCPU+factor*b.milliCPU, r.memory+factor*b.memory, r.pods+factor*b.pods
	if len(b.other) > 0 {
		r.other = maps.Clone(r.other)
	}
	for name, amount := range b.other {
		r.set(name, r.other[name]+factor*amount)
	}
	return r
}

// covers reports whether what is free on a node is enough for a pod.
func (r resources) covers(asked resources) bool {
	enough := func(free, asked int64) bool { return asked == 0 || asked <= free }
	for name, amount := range asked.other {
		free := r.other[name]
		if strings.HasPrefix(string(name), hostPortPrefix) {
			free++
		}
		if !enough(free, amount) {
			return false
		}
	}
	return enough(r.milliCPU, asked.milliCPU) && enough(r.memory, asked.memory) && enough(r.pods, asked.pods)
}

func (r resources) equal(b resources) bool {
	return r.milliCPU == b.milliCPU && r.memory == b.memory && maps.Equal(r.other, b.other)
}
