package node_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/nodetest"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim"
	"github.com/intelgpudra/intel-gpu-dra/internal/sim/simtest"
)

const (
	first  = simtest.First
	second = simtest.Second

	flexUID = first + "-0x56c0"
	b60UID  = first + "-0xe211"
)

var (
	flex    = sim.GPU{Preset: "flex-170"}
	twoFlex = sim.GPU{Preset: "flex-170", Count: 2}
)

// inBackground starts a Prepare, and wants it to be waiting still when all has settled.
func inBackground(t *testing.T, r *nodetest.Rig, claim ledger.Claim) <-chan error {
	t.Helper()
	done := make(chan error, 1)
	go func() { done <- r.Prepare(claim) }()
	r.Settle()
	if len(done) > 0 {
		t.Fatalf("Prepare of %s did not wait: %v", claim.UID, <-done)
	}
	return done
}

func wantNoSpec(t *testing.T, r *nodetest.Rig, uid string) {
	t.Helper()
	if _, err := os.Stat(r.SpecFile(uid)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%s has a CDI spec: %v", uid, err)
	}
}

func TestOneGPUServesEveryModeInTurn(t *testing.T) {
	simtest.Each(t, simtest.WithVFs(), func(t *testing.T, gpu sim.GPU) {
		r := nodetest.Start(t, gpu)
		address := r.Status().GPUs[0].Address
		r.Run("whole", r.Whole(address))
		r.Release("whole")
		r.Run("vf-1", r.OneOf(0, address, 0, 0))
		r.Run("vf-2", r.OneOf(0, address, 0, 0))
		r.Release("vf-1")
		r.Run("vf-3", r.OneOf(0, address, 0, 0))
		r.Release("vf-2", "vf-3")
		r.Run("share-1", r.Share(address, 0, 500))
		r.WantClean()
		r.Run("share-2", r.Share(address, 0, 500))
		r.Release("share-1", "share-2")
		r.Run("whole-again", r.Whole(address))
		r.Release("whole-again")
		r.WantNothingLeft()
		if warnings := r.Warnings(); len(warnings) > 0 {
			t.Errorf("warned of %v", warnings)
		}
	})
}

func TestVFsOfDifferentSizes(t *testing.T) {
	simtest.Each(t, []sim.GPU{flex, {Preset: "arc-pro-b60"}}, func(t *testing.T, gpu sim.GPU) {
		r := nodetest.Start(t, gpu)
		run := func(uid string, size int) {
			claim, got := r.Run(uid, r.OneOf(0, first, uint64(size), 100))
			env := r.Containers(claim)[0].Env
			if got[0].MemoryMiB != size || env["MEMORY_MIB"] != fmt.Sprint(size) || env["MILLICORES"] != "100" || env["MODE"] != "vf" {
				t.Errorf("asked for %d MiB, got %d and %v", size, got[0].MemoryMiB, env)
			}
			vf := r.NodeState.Spec.PreparedClaims[uid][0].UID
			if !strings.HasPrefix(vf, got[0].VF.Address+"-0x") || r.NodeState.Spec.AllocatableDevices[vf].Memory != uint64(size) {
				t.Errorf("the GpuAllocationState lists %s as %q", got[0].VF.Address, vf)
			}
		}
		run("small", 1024)
		run("medium", 2048)
		run("large", 6144)
		r.Release("medium")
		run("successor", 4096)
		r.Release("small", "large", "successor")
		r.WantNothingLeft()
	})
}

func TestPrepare(t *testing.T) {
	simtest.Run(t, "finds a reserved VF ready", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		claim := r.Reserve("a", r.OneOf(0, first, 1024, 0))
		r.Settle()
		wantNoSpec(t, r, "a")
		writes := r.Writes()
		assert.NoError(t, r.Prepare(claim))
		if r.Writes() != writes || len(r.Saved().Claims) != 1 {
			t.Errorf("Prepare made %d writes and saved %v", r.Writes()-writes, r.Saved().Claims)
		}
	})
	simtest.Run(t, "waits for a reservation", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		claim := nodetest.Claim("a", r.Whole(first))
		done := inBackground(t, r, claim)
		r.Reserve("a", claim.Held...)
		assert.NoError(t, <-done)
	})
	simtest.Run(t, "takes no reservation that is for another allocation", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		r.Reserve("a", r.Share(first, 0, 1))
		assert.ErrorContains(t, r.Prepare(nodetest.Claim("a", r.Share(first, 0, 1))), "has not reserved")
		wantNoSpec(t, r, "a")
	})
	simtest.Run(t, "can be repeated without a reservation", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		claim, _ := r.Run("a", r.OneOf(0, first, 0, 0))
		r.Node.SetReservations(nil)
		writes := r.Writes()
		assert.NoError(t, r.Prepare(claim))
		if nodetest.Wait(2 * nodetest.Linger); r.Writes() != writes {
			t.Error("the hardware changed")
		}
	})
	simtest.Run(t, "refuses a prepared claim that was allocated anew", func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		r.Run("a", r.Whole(first))
		if err := r.Prepare(nodetest.Claim("a", r.Whole(second))); !errors.Is(err, ledger.ErrReallocated) {
			t.Errorf("got %v", err)
		}
	})
	simtest.Run(t, "gives the devices of one claim in order", func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		_, got := r.Run("a", r.OneOf(0, first, 1024, 0), r.Whole(second), r.OneOf(0, first, 2048, 0))
		if got[0].MemoryMiB != 1024 || got[1].GPU.Address != second || got[2].MemoryMiB != 2048 {
			t.Errorf("got %+v", got)
		}
	})
	simtest.Run(t, "hands nothing over once the claim is unprepared", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		hang := sim.Fault{Kind: sim.FaultWriteHangs, Path: "bind"}
		assert.NoError(t, r.Inject(hang))
		done := inBackground(t, r, r.Reserve("a", r.OneOf(0, first, 0, 0)))
		assert.NoError(t, r.Node.Unprepare("a"))
		assert.NoError(t, r.Clear(hang))
		if err := <-done; err == nil {
			t.Error("Prepare succeeded")
		}
		r.Deallocate("a")
		r.WantNothingLeft()
	})
}

func TestUnprepare(t *testing.T) {
	simtest.Run(t, "removes the spec, and can be repeated", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		r.Run("a", r.Whole(first))
		r.Release("a", "a", "unknown")
		wantNoSpec(t, r, "a")
	})
	simtest.Each(t, simtest.WithVFs(), func(t *testing.T, gpu sim.GPU) {
		r := nodetest.Start(t, gpu)
		claim, _ := r.Run("a", r.OneOf(0, r.Status().GPUs[0].Address, 0, 0))
		r.Exit("a")
		assert.NoError(t, r.Node.Unprepare("a"))
		assert.NoError(t, r.Prepare(claim))
		if r.Enter(claim)[0].VF.Dirty {
			t.Error("the claim's next pod got the last one's data")
		}
	})
}

func TestCheckpointOverrulesReservations(t *testing.T) {
	type allocation func(*nodetest.Rig) ledger.Result
	whole := func(r *nodetest.Rig) ledger.Result { return r.Whole(first) }
	share := func(r *nodetest.Rig) ledger.Result { return r.Share(first, 0, 600) }
	vf := func(r *nodetest.Rig) ledger.Result { return r.OneOf(0, first, 0, 0) }
	for name, test := range map[string]struct{ holder, newcomer allocation }{
		"a whole GPU is not given twice":     {whole, whole},
		"no VFs are made under a whole GPU":  {whole, vf},
		"no VFs are made under a share":      {share, vf},
		"shares are not overbooked":          {share, share},
		"a VF is not removed for a whole":    {vf, whole},
		"a VF is not given to another claim": {vf, vf},
	} {
		simtest.Run(t, name, func(t *testing.T) {
			r := nodetest.Start(t, flex)
			r.Run("holder", test.holder(r))
			writes := r.Writes()

			// The pod is force-deleted, and the GpuAllocationState has not heard that it was prepared.
			newcomer := nodetest.Claim("newcomer", test.newcomer(r))
			r.Deallocate("holder")
			r.Allocate(newcomer)
			r.NodeState.Spec.PreparedClaims = nil
			assert.NoError(t, r.Decide().Refused["newcomer"])
			r.Deliver()
			done := inBackground(t, r, newcomer)
			if r.Writes() != writes {
				t.Error("the hardware changed under the holder")
			}

			// The waiting Prepare must not block the Unprepare that it needs.
			r.Exit("holder")
			assert.NoError(t, r.Node.Unprepare("holder"))
			assert.NoError(t, <-done)
			r.Enter(newcomer)
		})
	}
}

func TestAdminAccess(t *testing.T) {
	withAdminAccess := func(r *nodetest.Rig, result ledger.Result) ledger.Claim {
		claim := ledger.Claim{UID: "admin", Admin: []ledger.Result{result}}
		r.Allocate(claim)
		r.Sync()
		return claim
	}
	simtest.Run(t, "waits for the controller, which knows who may use the class", func(t *testing.T) {
		assert.ErrorContains(t, nodetest.Start(t, flex).Prepare(ledger.Claim{UID: "a", Admin: []ledger.Result{nodetest.Monitor()}}), "has not reserved")
	})
	simtest.Run(t, "is needed for the monitor", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		if err := r.Prepare(nodetest.Claim("a", nodetest.Monitor())); !errors.Is(err, ledger.ErrMonitorNeedsAdmin) {
			t.Errorf("got %v", err)
		}
	})
	simtest.Run(t, "shows a monitor every GPU while all are in use, and firmware to it alone", func(t *testing.T) {
		r := nodetest.Start(t, twoFlex)
		r.Run("whole", r.Whole(first))
		r.Run("vf", r.OneOf(0, second, 0, 0))
		claim := withAdminAccess(r, nodetest.Monitor())
		assert.NoError(t, r.Prepare(claim))
		got := slices.Sorted(slices.Values(r.Containers(claim)[0].Nodes))
		if want := []string{"dri/card1", "dri/card2", "dri/renderD128", "dri/renderD129", "mei0", "mei1", "mei2", "mei3"}; !slices.Equal(got, want) {
			t.Errorf("got %v", got)
		}
	})
	simtest.Run(t, "lets a monitor start while a VM has the only GPU, and restart with it afterwards", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		r.Run("vm", forVM(r.Whole(first)))
		claim := withAdminAccess(r, nodetest.Monitor())
		assert.NoError(t, r.Prepare(claim))
		during := r.Containers(claim)[0].Nodes
		r.Release("vm")
		r.Settle()
		if r.Rescan(); len(during) > 0 || len(r.Containers(claim)[0].Nodes) != 4 {
			t.Errorf("got %v, and then %v", during, r.Containers(claim)[0].Nodes)
		}
	})
	simtest.Run(t, "starts no other pod without a GPU", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		admin := r.Whole(first)
		r.Run("vm", forVM(admin))
		admin.Device += "-admin"
		claim := withAdminAccess(r, admin)
		assert.ErrorContains(t, r.Prepare(claim), "only a VM can have it")
		r.Release("vm")
		r.Settle()
		assert.NoError(t, r.Prepare(claim))
		assert.Equal(t, 4, len(r.Containers(claim)[0].Nodes))
	})
	simtest.Run(t, "neither provisions nor holds", func(t *testing.T) {
		r := nodetest.Start(t, flex)
		assert.NoError(t, r.Prepare(withAdminAccess(r, r.OneOf(0, first, 0, 0))))
		if r.Settle(); r.Writes() > 0 {
			t.Error("the hardware changed")
		}
		r.Run("tenant", r.Whole(first))
	})
}

func TestConcurrentCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.Start(t, flex, sim.GPU{Preset: "arc-pro-b60"})
		for round := range 3 {
			var claims []ledger.Claim
			var group sync.WaitGroup
			for i := range 12 {
				claim := r.Reserve(fmt.Sprintf("claim-%d-%d", round, i), r.OneOf(0, []string{first, second}[i%2], uint64(512<<round), 0))
				claims = append(claims, claim)
				for range 2 {
					group.Go(func() {
						if err := r.Prepare(claim); err != nil {
							t.Error(err)
						}
					})
				}
				time.Sleep(30 * time.Millisecond)
				assert.NoError(t, r.Node.Rescan(nil))
			}
			group.Wait()
			taken := map[string]bool{}
			for _, claim := range claims {
				taken[r.Enter(claim)[0].VF.Address] = true
			}
			if report := r.Node.Report(); len(taken) != len(claims) || len(report.Offers) != 2 || len(report.Findings) > 0 {
				t.Errorf("the claims got %v, and the node reports %+v", taken, report)
			}
			for _, claim := range claims {
				r.Exit(claim.UID)
				r.Deallocate(claim.UID)
				group.Go(func() {
					if err := r.Node.Unprepare(claim.UID); err != nil {
						t.Error(err)
					}
				})
			}
			group.Wait()
		}
		r.WantNothingLeft()
	})
}

func TestPrepareSavesOnceAndBeforeItWritesTheSpec(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := nodetest.New(t, flex)
		var replaced []string
		r.BeforeWrite = func(write string) error {
			if name, renames := strings.CutPrefix(write, "rename "); renames {
				replaced = append(replaced, strings.TrimSuffix(name, ".tmp"))
			}
			return nil
		}
		r.Restart()
		claim := r.Reserve("a", r.Whole(first))
		replaced = nil
		assert.NoError(t, r.Prepare(claim))
		assert.Equal(t, []string{".gpu.intel.com.checkpoint", "checkpoint.json", "gpu.intel.com-claim_a.json"}, replaced)
		assert.Equal(t, "a", r.Saved().Claims["a"].Name)
	})
}
