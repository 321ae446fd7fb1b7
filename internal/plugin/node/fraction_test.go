package node_test

import (
	"path"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
	"github.com/intelgpudra/intel-gpu-dra/pkg/sriov"
)

func TestAContainerIsToldItsFractionOfTheMemory(t *testing.T) {
	const integrated = "0000:00:02.0"
	card, igpu := sim.GPU{Preset: "flex-170", MemoryMiB: 12288}, sim.GPU{Preset: "igpu"}
	type results = []ledger.Result
	shares := func(address string, sizes ...uint64) func(*nodetest.Rig) results {
		return func(r *nodetest.Rig) (all results) {
			for _, size := range sizes {
				all = append(all, r.Share(address, size, 1))
			}
			return all
		}
	}
	for name, test := range map[string]struct {
		gpu     sim.GPU
		config  offer.Config
		booked  uint64
		results func(*nodetest.Rig) results
		want    string
	}{
		"a whole GPU":                {gpu: card, results: func(r *nodetest.Rig) results { return results{r.Whole(first)} }, want: "1"},
		"a VF, which shows its size": {gpu: card, results: func(r *nodetest.Rig) results { return results{r.OneOf(0, first, 1024, 0)} }, want: "1"},
		"not a VM":                   {gpu: card, results: func(r *nodetest.Rig) results { return results{forVM(r.Whole(first))} }},
		"a share, rounded down":      {gpu: card, results: shares(first, 8192), want: "0.666666"},
		"a share of a budget":        {gpu: card, config: offer.Config{MemoryBudgetMiB: 6144}, results: shares(first, 3072), want: "0.25"},
		"two shares of one request":  {gpu: card, results: shares(first, 3072, 3072), want: "0.5"},
		"two requests, which may be two containers'": {gpu: card, want: "0.25", results: func(r *nodetest.Rig) results {
			both := shares(first, 3072, 3072)(r)
			both[1].Request = "other"
			return both
		}},
		"no size":                       {gpu: card, booked: 3072, results: shares(first, 0, 0), want: "0.75"},
		"no size, and nothing left":     {gpu: card, booked: 12288, results: shares(first, 0), want: "0"},
		"one of the device plugin's":    {gpu: card, config: offer.Config{SharedDevNum: 4}, results: shares(first, 0), want: "0.25"},
		"an integrated GPU":             {gpu: igpu, results: shares(integrated, 0), want: "1"},
		"its budget, of 32 GiB":         {gpu: igpu, config: offer.Config{MemoryBudgetMiB: 8192}, results: shares(integrated, 4096), want: "0.125"},
		"what is left of such a budget": {gpu: igpu, config: offer.Config{MemoryBudgetMiB: 8192}, booked: 6144, results: shares(integrated, 0), want: "0.0625"},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			r := nodetest.New(t, test.gpu)
			r.Configure = func(c *node.Config) { test.config.Sizing, c.Offers = sriov.Exact, &test.config }
			r.Restart()
			if test.booked > 0 {
				r.Run("other", r.Share(r.Status().GPUs[0].Address, test.booked, 1))
			}
			claim, _ := r.Run("a", test.results(r)...)
			for _, container := range r.Containers(claim) {
				assert.Equal(t, test.want, container.Env["MEMORY_FRACTION"])
				assert.Equal(t, test.want, container.Env[strings.ToUpper(path.Base(container.Env["RENDER_NODE"]))+"_MEMORY_FRACTION"])
			}
		})
	}
	simtest.Run(t, "no size follows what others book", func(t *testing.T) {
		r := nodetest.Start(t, card)
		claim, _ := r.Run("a", r.Share(first, 0, 1))
		r.Run("later", r.Share(first, 9216, 1))
		r.Rescan()
		assert.Equal(t, "0.25", r.Containers(claim)[0].Env["MEMORY_FRACTION"])
	})
}
