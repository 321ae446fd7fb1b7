package v1alpha2

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// GpuGateName is the name of a namespace's only GpuGate.
	GpuGateName = "planner"
	// MaxGateNames bounds each list of a GpuGate.
	MaxGateNames = 1000
)

// GpuGateSpec has the names by which pods ask for GPUs. Each list is sorted, and ends where it is full.
type GpuGateSpec struct {
	// Templates names the namespace's ResourceClaimTemplates that ask for a GPU.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	// +optional
	Templates []string `json:"templates,omitempty"`
	// Claims names its ResourceClaims that do, without those that Kubernetes makes for pods.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	// +optional
	Claims []string `json:"claims,omitempty"`
	// Resources names the cluster's extended resources that give a GPU. Only the driver's namespace has it.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	// +optional
	Resources []string `json:"resources,omitempty"`
	// Classes names the cluster's DeviceClasses of this driver. Only the driver's namespace has it.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	// +optional
	Classes []string `json:"classes,omitempty"`
}

// GpuGate tells the chart's admission policies which pods are to wait for the planner, since a policy
// cannot read a pod's templates. The controller writes it.
// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:path=gpugates,singular=gpugate,scope=Namespaced
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'planner'",message="a namespace has one GpuGate, named planner"
type GpuGate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GpuGateSpec `json:"spec"`
}

// GpuGateList is a list of GpuGates.
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type GpuGateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []GpuGate `json:"items"`
}
