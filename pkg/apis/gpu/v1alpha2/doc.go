// Package v1alpha2 holds the custom resources of the API group gpu.resource.intel.com.
//
// Memory is in MiB, but for a GpuQuota's, which is a quantity. A GPU has 1000 millicores.
//
// +k8s:deepcopy-gen=package
// +groupName=gpu.resource.intel.com
// +groupGoName=Gpu
package v1alpha2
