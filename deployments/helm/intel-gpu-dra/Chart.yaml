apiVersion: v2
name: intel-gpu-dra
description: A DRA driver that hands out Intel GPUs whole, as shares, or as SR-IOV VFs made on demand
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.34.0-0"
home: https://github.com/intelgpudra/intel-gpu-dra
keywords: [gpu, intel, dra, sr-iov]
sources: [https://github.com/intelgpudra/intel-gpu-dra]
