package offer_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

const firstUID, secondUID = "0000:03:00.0-0x56c0", "0000:04:00.0-0x56c0"

var (
	allFeatures = offer.Features{Sharing: true, Taints: true}
	flex        = []sim.GPU{{Preset: "flex-170"}}
	divided     = []sim.GPU{{Preset: "flex-170", ExistingVFs: 2}}
)

// machine is all that offers are built from.
type machine struct {
	gpus              []sim.GPU
	equal             bool
	counts            []int
	policy            offer.Policy
	resource          offer.Resource
	known             offer.Set
	ownsVFs           bool
	noSharing, noSize bool
}

func (m machine) build(t *testing.T) offer.Set {
	t.Helper()
	inventory, err := discovery.Scan(simtest.Boot(t, m.gpus...).DRM())
	assert.NoError(t, err)
	if m.noSize {
		inventory.GPUs[0].MemoryMiB = nil
	}
	config := offer.Config{Sizing: sriov.Exact, VFCounts: m.counts, Policy: m.policy, PolicyResource: m.resource}
	if m.equal {
		config.Sizing = sriov.Equal
	}
	set, _ := offer.Build(inventory, m.known, func(string) bool { return m.ownsVFs }, config, offer.Features{Sharing: !m.noSharing, Taints: true})
	return set
}

// short turns 0000-03-00-0-0x56c0-vf4 into 03.0-vf4.
func short(name string) string {
	if parts := strings.Split(name, "-"); len(parts) >= 5 {
		return strings.Join(append([]string{parts[1] + "." + parts[3]}, parts[5:]...), "-")
	}
	return name
}

// listed names a set's offers in order, with an exclamation mark on retired ones.
func listed(set offer.Set) string {
	var all []string
	for gpu := range maps.Values(set) {
		for _, o := range gpu.Offers {
			all = append(all, short(o.Name)+map[bool]string{true: "!"}[o.Retired])
		}
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func TestBuild(t *testing.T) {
	for name, test := range map[string]struct {
		machine
		want string
	}{
		"the backport has a BAR to mind too":               {machine{gpus: flex}, "03.0 03.0-shared 03.0-vf15 03.0-vf16"},
		"fewer VFs are offered where they can be larger":   {machine{gpus: []sim.GPU{{Preset: "arc-pro-b60"}}}, "03.0 03.0-shared 03.0-vf1 03.0-vf3 03.0-vf7"},
		"equal sizing offers three counts":                 {machine{gpus: flex, equal: true}, "03.0 03.0-shared 03.0-vf2 03.0-vf4 03.0-vf8"},
		"impossible and repeated counts are left out":      {machine{gpus: flex, counts: []int{5, 99, 3, 5}}, "03.0 03.0-shared 03.0-vf3 03.0-vf5"},
		"a GPU without SR-IOV has no VF offers":            {machine{gpus: []sim.GPU{{Preset: "arc-a770"}}}, "03.0 03.0-shared"},
		"without sharing there are only whole GPUs":        {machine{gpus: flex, noSharing: true}, "03.0"},
		"foreign VFs take their parent's place":            {machine{gpus: divided}, "03.1 03.1-shared 03.2 03.2-shared"},
		"our own VFs change nothing":                       {machine{gpus: divided, ownsVFs: true}, "03.0 03.0-shared 03.0-vf15 03.0-vf16"},
		"a GPU of unknown size has no VF offers":           {machine{gpus: flex, noSize: true}, "03.0 03.0-shared"},
		"a size that was known before need not be re-read": {machine{gpus: flex, noSize: true, known: machine{gpus: flex}.build(t)}, "03.0 03.0-shared 03.0-vf15 03.0-vf16"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := listed(test.build(t)); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestMerge(t *testing.T) {
	plain := machine{gpus: flex}.build(t)
	smaller := machine{gpus: []sim.GPU{{Preset: "flex-170", MemoryMiB: 8192}}}.build(t)
	for name, test := range map[string]struct {
		wanted               offer.Set
		atFirst, whenRemoved string
	}{
		"the same offers stay":            {plain, "03.0 03.0-shared 03.0-vf15 03.0-vf16", "03.0 03.0-shared 03.0-vf15 03.0-vf16"},
		"a vanished GPU retires":          {offer.Set{}, "03.0! 03.0-shared! 03.0-vf15! 03.0-vf16!", ""},
		"a new count joins the old":       {machine{gpus: flex, counts: []int{2}}.build(t), "03.0 03.0-shared 03.0-vf15! 03.0-vf16! 03.0-vf2", "03.0 03.0-shared 03.0-vf2"},
		"new sizes wait for the old":      {smaller, "03.0 03.0-shared! 03.0-vf15! 03.0-vf16!", "03.0 03.0-shared 03.0-vf16"},
		"foreign VFs wait for the parent": {machine{gpus: divided}.build(t), "03.0! 03.0-shared! 03.0-vf15! 03.0-vf16!", "03.1 03.1-shared 03.2 03.2-shared"},
	} {
		t.Run(name, func(t *testing.T) {
			// An offer is retired first, even if it is called removable already.
			everything := sets.New[string]()
			for _, o := range plain[firstUID].Offers {
				everything.Insert(o.Name)
			}
			retired := offer.Merge(plain, test.wanted, everything)
			if got := listed(retired); got != test.atFirst {
				t.Errorf("at first: got %q, want %q", got, test.atFirst)
			}
			for _, o := range retired[firstUID].Offers {
				wasRetired := o.Retired
				if o.Retired = false; wasRetired && !slices.Contains(plain[firstUID].Offers, o) {
					t.Errorf("%s changed its sizes", o.Name)
				}
			}
			if diff := cmp.Diff(retired, offer.Merge(retired, test.wanted, nil)); diff != "" {
				t.Errorf("a second merge differs: %s", diff)
			}
			if got := listed(offer.Merge(retired, test.wanted, retired.Retired())); got != test.whenRemoved {
				t.Errorf("after removal: got %q, want %q", got, test.whenRemoved)
			}
		})
	}
	t.Run("a GPU that returns is offered again", func(t *testing.T) {
		if diff := cmp.Diff(plain, offer.Merge(offer.Merge(plain, nil, nil), plain, nil)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestThePolicyIsListedAndRecalled(t *testing.T) {
	for policy, want := range map[offer.Policy]bool{"": false, offer.Packed: false, offer.Balanced: true} {
		listed := machine{gpus: flex, policy: policy}.build(t).Allocatable()
		assert.Equal(t, want, listed[firstUID].Balanced)
		assert.Equal(t, want, offer.Recall(listed).Allocatable()[firstUID].Balanced)
	}
}
