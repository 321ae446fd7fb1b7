# Objects that a cluster may hold. Never edit this file: give new fields a file of their own.
apiVersion: gpu.resource.intel.com/v1alpha2
kind: GpuAllocationState
status: Ready
spec:
  allocatableDevices:
    0000:04:00.0-0x56c0:
      {uid: "0000:04:00.0-0x56c0", memory: 0, millicores: 1000, model: "0x56c0", type: gpu, parentuid: "", maxvfs: 0, vfindex: 0, ecc: false, missing: true,
       offers: [{name: 0000-04-00-0-0x56c0, mode: whole, memory: 0, millicores: 1000, vfio: true, vmOnly: true}]}
  allocatedClaims:
    7f3b1d52-8a64-4b7c-b1e2-5a9d3e4f5555: {namespace: tv, name: transcode, gpus: [], adminAccess: [0000-03-00-0-0x56c0-admin]}
  deviceUses:
    - {offer: 0000-03-00-0-0x56c0-admin, claim: tv/transcode, state: Used, users: [transcode/main], moreUsers: 20}
  retiredOffers: {0000-03-00-0-0x56c0-vf4: "2026-12-29T12:00:00Z"}
  unclaimedOffers: {0000-03-00-0-0x56c0-vf4: "2026-12-29T12:00:00Z"}
