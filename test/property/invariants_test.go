package property

import (
	"slices"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

// split reads a device name such as 0000-03-00-0-0x56c0-vf4.
func split(result ledger.Result) (gpu, mode string) {
	gpu, rest, _ := strings.Cut(result.Device, "-0x")
	if _, mode, found := strings.Cut(rest, "-"); found {
		return gpu, mode
	}
	return gpu, "whole"
}

func isVF(mode string) bool { return strings.HasPrefix(mode, "vf") }

func addressOf(function simtest.Function) string {
	if function.VF != nil {
		return function.VF.Address
	}
	return function.GPU.Address
}

// checkStart compares what a pod has got with what it asked for and what it was booked.
func (w *world) checkStart(p *pod) {
	if len(p.Admin) > 0 {
		w.seen["monitor"]++
	}
	if len(p.Held) > 1 {
		w.seen["several devices"]++
	}
	for i, got := range p.got {
		gpu, mode := split(p.Held[i])
		var booked use
		booked.add(p.Held[i])
		if uint64(got.MemoryMiB) < max(p.demand.memoryMiB, booked.memoryMiB) || mode != "whole" && booked.millicores < p.demand.millicores {
			w.t.Fatalf("%s asked for %+v, booked %+v and got %d MiB", p.UID, p.demand, booked, got.MemoryMiB)
		}
		owner := addressOf(got)
		switch {
		case isVF(mode):
			if got.VF == nil {
				w.t.Fatalf("%s got the whole GPU for %s", p.UID, p.Held[i].Device)
			}
			owner = got.GPU.Address
			w.seen["VF on "+got.GPU.Kernel]++
		case got.VF != nil:
			w.seen["foreign VF"]++
		default:
			w.seen[mode]++
		}
		if strings.NewReplacer(":", "-", ".", "-").Replace(owner) != gpu {
			w.t.Fatalf("%s got %s for %s", p.UID, owner, p.Held[i].Device)
		}
	}
}

func (w *world) checkInvariants() {
	if violations := w.Violations(); len(violations) > 0 {
		w.t.Fatalf("a tenant was hurt: %v", violations)
	}
	w.checkModes("allocated", w.allocations())
	var running []ledger.Result
	for _, p := range w.pods {
		if p.running {
			running = append(running, p.Held...)
		}
	}
	w.checkModes("running", running)
	w.checkMachine()
}

// checkModes wants each GPU in one mode and within the time that it has.
func (w *world) checkModes(what string, results []ledger.Result) {
	modes, uses := map[string]string{}, map[string]use{}
	for _, result := range results {
		gpu, mode := split(result)
		if earlier, taken := modes[gpu]; taken && (earlier != mode || mode == "whole") {
			w.t.Fatalf("%s is %s as %s and as %s", gpu, what, earlier, mode)
		}
		used := uses[gpu]
		used.add(result)
		modes[gpu], uses[gpu] = mode, used
		if used.millicores > 1000 {
			w.t.Fatalf("%s has %d millicores %s", gpu, used.millicores, what)
		}
	}
}

// checkMachine wants every running pod still to have what it got.
func (w *world) checkMachine() {
	uses := map[string]use{}
	for _, p := range w.pods {
		if !p.running {
			continue
		}
		for i, got := range p.got {
			_, mode := split(p.Held[i])
			address := addressOf(got)
			now, err := w.Function(address)
			assert.NoError(w.t, err)
			used := uses[address]
			used.add(p.Held[i])
			uses[address] = used
			switch {
			case now.MemoryMiB != got.MemoryMiB || !slices.Equal(now.Nodes, got.Nodes):
				w.t.Fatalf("%s changed under %s", address, p.UID)
			case now.VF == nil && now.GPU.NumVFs > 0:
				w.t.Fatalf("%s has VFs under %s", address, p.UID)
			case now.VF != nil && (now.VF.QuantumMs != got.VF.QuantumMs || now.VF.Resets != got.VF.Resets):
				w.t.Fatalf("%s was reset, or its time slice changed, under %s", address, p.UID)
			case mode != "shared" && used.claims > 1:
				w.t.Fatalf("%s has a second tenant in %s", address, p.UID)
			case used.memoryMiB > uint64(now.MemoryMiB):
				w.t.Fatalf("%s has %d MiB, and its tenants were promised %d", address, now.MemoryMiB, used.memoryMiB)
			}
		}
	}
}
