---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: gpuquotas.gpu.resource.intel.com
spec:
  group: gpu.resource.intel.com
  names:
    kind: GpuQuota
    listKind: GpuQuotaList
    plural: gpuquotas
    singular: gpuquota
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.used.memory
      name: Memory
      type: string
    - jsonPath: .spec.hard.memory
      name: Max-Memory
      type: string
    - jsonPath: .status.used.millicores
      name: Millicores
      type: integer
    - jsonPath: .spec.hard.millicores
      name: Max-Millicores
      type: integer
    - jsonPath: .status.used.vfs
      name: VFs
      type: integer
    - jsonPath: .spec.hard.vfs
      name: Max-VFs
      type: integer
    - jsonPath: .status.used.gpus
      name: GPUs
      type: integer
    - jsonPath: .spec.hard.gpus
      name: Max-GPUs
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: GpuQuota limits the GPU memory, millicores, VFs and GPUs of a
          namespace's ResourceClaims.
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
            description: GpuQuotaSpec sets a namespace's limits.
            properties:
              hard:
                description: Hard is what the namespace's claims may have together.
                  What it leaves out has no limit.
                properties:
                  gpus:
                    description: GPUs is a number of physical GPUs. Each counts once,
                      however much or little of it is held.
                    format: int64
                    minimum: 0
                    type: integer
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Memory is a quantity, as in 32Gi. A whole GPU counts
                      as all that it has.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  millicores:
                    description: Millicores is GPU time. A whole GPU counts as 1000.
                    format: int64
                    minimum: 0
                    type: integer
                  vfs:
                    description: VFs is a number of virtual functions.
                    format: int64
                    minimum: 0
                    type: integer
                type: object
                x-kubernetes-validations:
                - fieldPath: .memory
                  message: must be an amount of memory, as in 32Gi
                  rule: '!has(self.memory) || string(self.memory).matches(''^([0-9]{1,18}|[0-9.]{1,12}[kKM]i?|[0-9.]{1,6}[GT]i?|[0-9]{1,3}Pi?)$'')'
                - fieldPath: .memory
                  message: is in bytes, and this is less than 1Mi; write 4096Mi or
                    4Gi, not 4096
                  rule: '!has(self.memory) || !string(self.memory).matches(''^0*[1-9][0-9]{0,5}$'')'
            required:
            - hard
            type: object
          status:
            description: GpuQuotaStatus is written by the leading controller. It is
              empty until that has counted the namespace.
            properties:
              admitted:
                description: Admitted is found only in what an earlier release stored.
                  The next count empties it.
                items:
                  description: GpuAdmission is an entry of GpuQuotaStatus.Admitted.
                  properties:
                    amounts:
                      description: GpuAmounts is GPU capacity, summed over devices.
                      properties:
                        gpus:
                          description: GPUs is a number of physical GPUs. Each counts
                            once, however much or little of it is held.
                          format: int64
                          minimum: 0
                          type: integer
                        memory:
                          anyOf:
                          - type: integer
                          - type: string
                          description: Memory is a quantity, as in 32Gi. A whole GPU
                            counts as all that it has.
                          pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                          x-kubernetes-int-or-string: true
                        millicores:
                          description: Millicores is GPU time. A whole GPU counts
                            as 1000.
                          format: int64
                          minimum: 0
                          type: integer
                        vfs:
                          description: VFs is a number of virtual functions.
                          format: int64
                          minimum: 0
                          type: integer
                      type: object
                    claimUID:
                      description: |-
                        UID is a type that holds unique ID values, including UUIDs.  Because we
                        don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                        intent and helps make sure that UIDs and names do not get conflated.
                      type: string
                    claimVersion:
                      type: string
                    key:
                      type: string
                    time:
                      format: date-time
                      type: string
                  required:
                  - amounts
                  - claimUID
                  - key
                  - time
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              admittedAllocations:
                description: AdmittedAllocations names those that fit as the scheduler
                  made them, until they are reserved. No other is.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              admittedPods:
                description: AdmittedPods has the UIDs of the pods whose claims the
                  scheduler may now allocate.
                items:
                  description: |-
                    UID is a type that holds unique ID values, including UUIDs.  Because we
                    don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                    intent and helps make sure that UIDs and names do not get conflated.
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              allocated:
                description: Allocated is what claims have, from their allocation
                  until their node has unprepared them.
                properties:
                  gpus:
                    description: GPUs is a number of physical GPUs. Each counts once,
                      however much or little of it is held.
                    format: int64
                    minimum: 0
                    type: integer
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Memory is a quantity, as in 32Gi. A whole GPU counts
                      as all that it has.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  millicores:
                    description: Millicores is GPU time. A whole GPU counts as 1000.
                    format: int64
                    minimum: 0
                    type: integer
                  vfs:
                    description: VFs is a number of virtual functions.
                    format: int64
                    minimum: 0
                    type: integer
                type: object
              claimsVersion:
                description: |-
                  ClaimsVersion and StatesVersion are the resourceVersions of the claims and the GpuAllocationStates from
                  which that list was made. A controller that has seen less leaves the status alone.
                type: string
              statesVersion:
                type: string
              used:
                description: Used is Allocated, and what the admitted pods will get.
                properties:
                  gpus:
                    description: GPUs is a number of physical GPUs. Each counts once,
                      however much or little of it is held.
                    format: int64
                    minimum: 0
                    type: integer
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Memory is a quantity, as in 32Gi. A whole GPU counts
                      as all that it has.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  millicores:
                    description: Millicores is GPU time. A whole GPU counts as 1000.
                    format: int64
                    minimum: 0
                    type: integer
                  vfs:
                    description: VFs is a number of virtual functions.
                    format: int64
                    minimum: 0
                    type: integer
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
