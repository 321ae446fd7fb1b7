---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gpugates.gpu.resource.intel.com
spec:
  group: gpu.resource.intel.com
  names:
    kind: GpuGate
    listKind: GpuGateList
    plural: gpugates
    singular: gpugate
  scope: Namespaced
  versions:
  - name: v1alpha2
    schema:
      openAPIV3Schema:
        description: |-
          GpuGate tells the chart's admission policies which pods are to wait for the planner, since a policy
          cannot read a pod's templates. The controller writes it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: GpuGateSpec has the names by which pods ask for GPUs. Each
              list is sorted, and ends where it is full.
            properties:
              claims:
                description: Claims names its ResourceClaims that do, without those
                  that Kubernetes makes for pods.
                items:
                  type: string
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
              classes:
                description: Classes names the cluster's DeviceClasses of this driver.
                  Only the driver's namespace has it.
                items:
                  type: string
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
              resources:
                description: Resources names the cluster's extended resources that
                  give a GPU. Only the driver's namespace has it.
                items:
                  type: string
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
              templates:
                description: Templates names the namespace's ResourceClaimTemplates
                  that ask for a GPU.
                items:
                  type: string
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a namespace has one GpuGate, named planner
          rule: self.metadata.name == 'planner'
    served: true
    storage: true
