package ledger_test

import (
	"strings"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

type devices = []v1alpha2.AllocatedGpu

// allocatable lists GPUs a and b, and GPU c, on which someone else made the VFs c0 and c1.
func allocatable() map[string]v1alpha2.AllocatableGpu {
	all := map[string]v1alpha2.AllocatableGpu{"c": {UID: "c", Type: "gpu"}}
	for _, uid := range []string{"a", "b", "c0", "c1"} {
		gpu := v1alpha2.AllocatableGpu{UID: uid, Type: "gpu", Memory: 1000, Millicores: 1000, Offers: []v1alpha2.Offer{
			{Name: uid, Mode: "whole", Memory: 1000, Millicores: 1000},
			{Name: uid + "-shared", Mode: "shared", Memory: 1000, Millicores: 1000},
			{Name: uid + "-vf2", Mode: "vf", Memory: 900, Millicores: 1000, VFCount: 2, MaxVFMemory: 600},
			{Name: uid + "-vf4", Mode: "vf", Memory: 900, Millicores: 1000, VFCount: 4, MaxVFMemory: 300},
		}}
		if uid[0] == 'c' {
			gpu.Type, gpu.ParentUID, gpu.VFIndex, gpu.Offers = "vf", "c", uint64(uid[1]-'0'), gpu.Offers[:2]
		}
		all[uid] = gpu
	}
	return all
}

func whole(offer string) ledger.Result { return ledger.Result{Request: "gpu", Device: offer} }

func part(offer string, memory, millicores uint64) ledger.Result {
	return ledger.Result{Request: "gpu", Device: offer, ShareID: new(types.UID("share")), ConsumedCapacity: map[resourceapi.QualifiedName]resource.Quantity{
		names.Memory: names.MiB(memory), names.Millicores: names.Count(millicores),
	}}
}

func claim(name string, held ...ledger.Result) ledger.Claim {
	return ledger.Claim{UID: name, Namespace: "ml", Name: name, Held: held}
}

// reserved is what results become on an idle node.
func reserved(t *testing.T, results ...ledger.Result) devices {
	t.Helper()
	got, err := ledger.NewBook(allocatable()).Reserve(claim("x", results...))
	checkError(t, "", err)
	return got
}

func checkError(t *testing.T, want string, err error) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want %q", err, want)
	}
}
