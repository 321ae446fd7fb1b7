package v1alpha2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// GpuHold keeps some of a node's GPUs for one pod while its victims end, or keeps a pod off those for which
// its quota has no room.
type GpuHold struct {
	// Namespace and Name are those of the pod.
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// GPUs has the UIDs of those whose offers the node's plugin taints.
	// +listType=atomic
	// +optional
	GPUs []string `json:"gpus,omitempty"`
	// Victims are the pods that are evicted for it. Those that only free quota can be on other nodes.
	// +listType=atomic
	// +optional
	Victims []PodReference `json:"victims,omitempty"`
	// Until is when the hold lapses, even if no controller runs.
	Until metav1.Time `json:"until"`
}

// PodReference names a pod.
type PodReference struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}
