package offer

import resourceapi "k8s.io/api/resource/v1"

// EvictingTaint returns the key of a taint under which the pods of a GPU are to go, or "".
func (v View) EvictingTaint(gpu GPU) string {
	for _, taint := range v.taints(listing{GPU: gpu}) {
		if taint.Effect == resourceapi.DeviceTaintEffectNoExecute {
			return taint.Key
		}
	}
	return ""
}
