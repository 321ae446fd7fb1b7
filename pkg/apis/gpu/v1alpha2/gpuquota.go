package v1alpha2

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// GpuAmounts is GPU capacity, summed over devices.
type GpuAmounts struct {
	// Memory is a quantity, as in 32Gi. A whole GPU counts as all that it has.
	// +optional
	Memory *resource.Quantity `json:"memory,omitempty"`
	// Millicores is GPU time. A whole GPU counts as 1000.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Millicores *int64 `json:"millicores,omitempty"`
	// VFs is a number of virtual functions.
	// +kubebuilder:validation:Minimum=0
	// +optional
	VFs *int64 `json:"vfs,omitempty"`
}

// GpuQuotaSpec sets a namespace's limits.
type GpuQuotaSpec struct {
	// Hard is what the namespace's claims may have together. What it leaves out has no limit.
	// +kubebuilder:validation:XValidation:rule="!has(self.memory) || string(self.memory).matches('^([0-9]{1,18}|[0-9.]{1,12}[kKM]i?|[0-9.]{1,6}[GT]i?|[0-9]{1,3}Pi?)$')",message="must be an amount of memory, as in 32Gi",fieldPath=".memory"
	// +kubebuilder:validation:XValidation:rule="!has(self.memory) || !string(self.memory).matches('^0*[1-9][0-9]{0,5}$')",message="is in bytes, and this is less than 1Mi; write 4096Mi or 4Gi, not 4096",fieldPath=".memory"
	Hard GpuAmounts `json:"hard"`
}

// GpuAdmission is the creation or allocation of a claim that was admitted, and may not be stored yet.
type GpuAdmission struct {
	// Key is the same for each try at one change.
	Key      string    `json:"key"`
	ClaimUID types.UID `json:"claimUID"`
	// ClaimVersion is the resourceVersion that an allocation replaces. A creation has none.
	// +optional
	ClaimVersion string      `json:"claimVersion,omitempty"`
	Amounts      GpuAmounts  `json:"amounts"`
	Time         metav1.Time `json:"time"`
}

// GpuQuotaStatus is written by the controllers. It is empty until the quota is enforced.
type GpuQuotaStatus struct {
	// Used is what allocated claims have, and the most that the others could get.
	// +optional
	Used GpuAmounts `json:"used,omitzero"`
	// Allocated is what allocated claims have.
	// +optional
	Allocated GpuAmounts `json:"allocated,omitzero"`
	// Admitted lists what the totals count ahead of the claims themselves.
	// +listType=atomic
	// +optional
	Admitted []GpuAdmission `json:"admitted,omitempty"`
}

// GpuQuota limits the GPU memory, millicores and VFs of a namespace's ResourceClaims.
// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
// +kubebuilder:resource:path=gpuquotas,singular=gpuquota,scope=Namespaced
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Memory",type=string,JSONPath=`.status.used.memory`
// +kubebuilder:printcolumn:name="Max-Memory",type=string,JSONPath=`.spec.hard.memory`
// +kubebuilder:printcolumn:name="Millicores",type=integer,JSONPath=`.status.used.millicores`
// +kubebuilder:printcolumn:name="Max-Millicores",type=integer,JSONPath=`.spec.hard.millicores`
// +kubebuilder:printcolumn:name="VFs",type=integer,JSONPath=`.status.used.vfs`
// +kubebuilder:printcolumn:name="Max-VFs",type=integer,JSONPath=`.spec.hard.vfs`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type GpuQuota struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GpuQuotaSpec `json:"spec"`
	// +optional
	Status GpuQuotaStatus `json:"status,omitzero"`
}

// GpuQuotaList is a list of GpuQuota.
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type GpuQuotaList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []GpuQuota `json:"items"`
}
