package v1alpha2

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GpuType is a kind of device: gpu, vf, or any for either.
// +kubebuilder:validation:Enum=gpu;vf;any
type GpuType string

// GpuClaimParametersSpec says which devices a pod needs. Amounts are per device.
// +kubebuilder:validation:XValidation:rule="!has(self.className) || self.className != 'gpu-monitor.intel.com' || !has(self.type) || self.type == 'gpu'",message="the monitor class takes only type gpu",fieldPath=".type"
// +kubebuilder:validation:XValidation:rule="!has(self.className) || self.className != 'gpu.intel.com' || !has(self.millicores)",message="class gpu.intel.com gives whole GPUs; omit className to get a share",fieldPath=".millicores"
type GpuClaimParametersSpec struct {
	// Count is the number of devices, all on one node. Kubernetes allocates at most 32 to a claim.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=640
	// +optional
	Count uint64 `json:"count,omitempty"`

	// The schema admits text in the next two only so that its rules can say what to write instead.

	// Memory, in MiB, is the size of a share or a VF, or the least that a whole GPU must have. It is a
	// number from 8 to 1048576.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Type=""
	// +kubebuilder:validation:Format=""
	// +kubebuilder:validation:XValidation:rule="type(self) == int",message="is a plain number of MiB: for 4Gi, write 4096"
	// +kubebuilder:validation:XValidation:rule="type(self) != int || self >= 8",message="is in MiB, and must be at least 8: for 4 GiB, write 4096; to book no memory, leave it out"
	// +kubebuilder:validation:XValidation:rule="type(self) != int || self <= 1048576",message="is in MiB, not in bytes, and must be at most 1048576: for 4 GiB, write 4096"
	// +optional
	Memory uint64 `json:"memory,omitempty"`
	// Millicores is the part of the GPU's time, in thousandths, for a share or a VF. It is a number from
	// 1 to 1000.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:Type=""
	// +kubebuilder:validation:Format=""
	// +kubebuilder:validation:XValidation:rule="type(self) == int",message="is a plain number of thousandths: for a quarter of a GPU, write 250"
	// +kubebuilder:validation:XValidation:rule="type(self) != int || self >= 1 && self <= 1000",message="must be from 1 to 1000, which is all of one GPU; for more GPUs, set count"
	// +optional
	Millicores uint64 `json:"millicores,omitempty"`
	// Type is gpu (the default) for a whole GPU or a share, vf for a virtual function, or any,
	// which tries a VF first.
	// +optional
	Type GpuType `json:"type,omitempty"`
	// Same lists what all devices of the claim have in common: model, numaNode or pcieRoot. GPUs whose NUMA node or
	// PCIe root the kernel does not know count as having the same one.
	// +kubebuilder:validation:MaxItems=3
	// +listType=set
	// +optional
	Same []GpuProperty `json:"same,omitempty"`

	// Shareable also generates a ResourceClaim of this name, which several pods can use together.
	// +optional
	Shareable bool `json:"shareable,omitempty"`

	// ClassName names a GpuClassParameters or a DeviceClass. Without it, type gpu is a share if
	// millicores is given, and otherwise a whole GPU.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="!format.dns1123Subdomain().validate(self).hasValue()",message="must be the name of a class: lower-case letters, digits, '-' and '.'"
	// +optional
	ClassName string `json:"className,omitempty"`
}

// GpuProperty is something that the devices of a claim can have in common.
// +kubebuilder:validation:Enum=model;numaNode;pcieRoot
type GpuProperty string

// The properties. A model is a PCI device ID.
const (
	PropertyModel    GpuProperty = "model"
	PropertyNUMANode GpuProperty = "numaNode"
	PropertyPCIeRoot GpuProperty = "pcieRoot"
)

// GpuClaimParameters is compiled into a ResourceClaimTemplate of the same name, for pods to use.
// +genclient
// +resourceName=gpuclaimparameters
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:path=gpuclaimparameters,singular=gpuclaimparameters,shortName=gpuclaim;gpuclaims,scope=Namespaced
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=`.spec.type`
// +kubebuilder:printcolumn:name="Count",type=integer,JSONPath=`.spec.count`
// +kubebuilder:printcolumn:name="Memory",type=integer,JSONPath=`.spec.memory`
// +kubebuilder:printcolumn:name="Millicores",type=integer,JSONPath=`.spec.millicores`
// +kubebuilder:printcolumn:name="Class",type=string,JSONPath=`.spec.className`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type GpuClaimParameters struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec, when omitted, asks for one whole GPU.
	// +optional
	Spec GpuClaimParametersSpec `json:"spec,omitzero"`
	// +optional
	Status ParametersStatus `json:"status,omitzero"`
}

// GpuClaimParametersList is a list of GpuClaimParameters.
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type GpuClaimParametersList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []GpuClaimParameters `json:"items"`
}
