package v1alpha2

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// DeviceSelector admits GPUs to a class.
type DeviceSelector struct {
	// Type is gpu for the matching GPUs and their VFs, or vf for their VFs only.
	Type string `json:"type"`
	// Name is a glob (*, ? and [...]), in any letter case, over the model name, the PCI device ID
	// and the UID.
	Name string `json:"name"`
}

// GpuClassParametersSpec says which devices a class gives, and how.
type GpuClassParametersSpec struct {
	// DeviceSelector lists alternatives. Without any, every GPU is admitted.
	// +listType=atomic
	// +optional
	DeviceSelector []DeviceSelector `json:"deviceSelector,omitempty"`

	// Monitor makes a class whose claims see every GPU of a node and hold none. They work only in
	// namespaces labelled resource.kubernetes.io/admin-access=true.
	// +optional
	Monitor bool `json:"monitor,omitempty"`

	// Namespaces lists those whose claims may use the class. Without any, all may.
	// +listType=set
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +optional
	Namespaces []string `json:"namespaces,omitempty"`

	// Shared is true for shares and VFs, and false for whole GPUs and VFs.
	Shared bool `json:"shared"`
}

// GpuClassParameters is compiled into a DeviceClass of the same name.
// +genclient
// +genclient:nonNamespaced
// +resourceName=gpuclassparameters
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:path=gpuclassparameters,singular=gpuclassparameters,shortName=gpuclass;gpuclasses,scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Shared",type=boolean,JSONPath=`.spec.shared`
// +kubebuilder:printcolumn:name="Monitor",type=boolean,JSONPath=`.spec.monitor`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type GpuClassParameters struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec, when omitted, admits every GPU, whole or as VFs.
	// +optional
	Spec GpuClassParametersSpec `json:"spec,omitempty"`
	// +optional
	Status ParametersStatus `json:"status,omitzero"`
}

// GpuClassParametersList is a list of GpuClassParameters.
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type GpuClassParametersList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []GpuClassParameters `json:"items"`
}
