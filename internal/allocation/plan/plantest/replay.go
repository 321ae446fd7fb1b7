package plantest

import corev1 "k8s.io/api/core/v1"

// These are the parts of Settle, for a caller that keeps its own clock and its own queue of pods.

// HasChanged reports whether there is something that the planner has not seen.
func (c *Cluster) HasChanged() bool { return c.changed.Len() > 0 }

// Try returns a function that binds a pod to a node, or nil if it does not fit there.
func (c *Cluster) Try(name, node string) (bind func()) {
	claims, fits := c.allocate(c.Pods[name], c.Nodes[node])
	if !fits {
		return nil
	}
	return func() {
		for _, claim := range claims {
			c.Claims[claim.Name] = claim
		}
		c.Update(name, func(pod *corev1.Pod) { pod.Spec.NodeName, pod.Status.NominatedNodeName = node, "" })
	}
}
