package kubectlgpu

import (
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const ledgerOfANode = `
metadata: {name: node-1}
status: NotReady
statusMessage: it has stopped
spec:
  allocatableDevices:
    a-0x56c0: {uid: a-0x56c0, model: "0x56c0", memory: 10240, millicores: 1000, offers: [{name: a-shared, mode: shared}]}
    b-0x1234: {uid: b-0x1234, model: "0x1234", millicores: 1000, offers: [{name: b, mode: whole}]}
    d-0x56c0: {uid: d-0x56c0, memory: 10240}
    c-0x56c0: {uid: c-0x56c0, parentuid: a-0x56c0}
  allocatedClaims:
    "1": {namespace: ml, name: train, gpus: [{offer: a-shared, shareID: x, memory: 1, millicores: 990}]}
    "2": {namespace: ml, name: next, gpus: [{offer: a-shared, shareID: z, millicores: 9}]}
  preparedClaims:
    "1": [{offer: a-shared, shareID: x, memory: 1, millicores: 990}]
  deviceUses:
    - {offer: a-shared, shareID: x, claim: ml/train, state: Used, users: [pod/a, pod/b]}
    - {offer: b, claim: web/lost, state: Unknown, users: [stray/main]}
  taintedDevices: {b-0x1234: {}}
  findings: [{pciAddress: d, cause: no driver}]
`

func TestStatus(t *testing.T) {
	const want = `NODE    GPU  MODEL     MODE    MEMORY (GiB)     MILLICORES           STATE    HOLDERS         TAINTS
node-1  a    Flex 170  shared  █░░░░░░░░░ 0/10  █████████░ 999/1000  used     ml/next,ml/pod  -
node-1  b    0x1234    whole   -                ░░░░░░░░░░ 0/1000    unknown  web/stray       Tainted

node-1 is not Ready, so its rows may be out of date: it has stopped
node-1 does not offer d: no driver
`
	var state v1alpha2.GpuAllocationState
	assert.NoError(t, yaml.Unmarshal([]byte(ledgerOfANode), &state))
	for _, coloured := range []bool{false, true} {
		var out strings.Builder
		err := statusView{coloured: coloured}.write(&out, []*v1alpha2.GpuAllocationState{&state})
		bare := regexp.MustCompile("\x1b\\[[0-9]+m").ReplaceAllString(out.String(), "")
		if diff := cmp.Diff(want, bare); diff != "" || err != nil || (bare != out.String()) != coloured {
			t.Errorf("with colour %t, error %v: %s", coloured, err, diff)
		}
	}
}
