package kubelet

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/async"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/metrics"
)

// slowGPUs takes this long for each Prepare.
type slowGPUs time.Duration

func (slowGPUs) Report() node.Report       { return node.Report{} }
func (slowGPUs) Addresses(string) []string { return nil }

func (g slowGPUs) Prepare(ctx context.Context, _ ledger.Claim) error {
	return async.Pause(ctx, clock.RealClock{}, time.Duration(g))
}

func newServer() *Server {
	return &Server{
		Clock: clock.RealClock{}, NodeName: "node", PrepareTimeout: 40 * time.Second,
		Record: func(metrics.Operation, time.Duration, error) {}, Prepared: func(*resourceapi.ResourceClaim) {},
	}
}

// prepare calls as the library does, for a claim with one GPU of the given node.
func prepare(ctx context.Context, s *Server, pool string) (result kubeletplugin.PrepareResult) {
	claim := &resourceapi.ResourceClaim{ObjectMeta: metav1.ObjectMeta{UID: "uid"}, Status: resourceapi.ResourceClaimStatus{Allocation: &resourceapi.AllocationResult{
		Devices: resourceapi.DeviceAllocationResult{Results: []ledger.Result{{Driver: names.Driver, Pool: pool, Device: "gpu"}}},
	}}}
	_, err := s.holdCalls(ctx, nil, &grpc.UnaryServerInfo{FullMethod: drapb.DRAPlugin_NodePrepareResources_FullMethodName}, func(ctx context.Context, _ any) (any, error) {
		results, err := s.PrepareResourceClaims(ctx, []*resourceapi.ResourceClaim{claim})
		result = results["uid"]
		return nil, err
	})
	result.Err = errors.Join(result.Err, err)
	return result
}

func TestPrepareWaitsForOpenAndForStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, results := newServer(), make(chan kubeletplugin.PrepareResult, 1)
		go func() { results <- prepare(t.Context(), s, "node") }()
		time.Sleep(time.Hour)
		assert.Equal(t, 0, len(results))
		s.Open(slowGPUs(0), nil)
		assert.ErrorContains(t, (<-results).Err, "still starting")

		s.Start(nil, nil)
		assert.Equal(t, []string{cdi.ID("uid", 0)}, prepare(t.Context(), s, "node").Devices[0].CDIDeviceIDs)
		assert.ErrorContains(t, prepare(t.Context(), s, "other").Err, "not on node")
	})
}

func TestTheLastCallsAreAwaitedForSomeTime(t *testing.T) {
	for call, want := range map[time.Duration]time.Duration{time.Second: time.Second + lastAnswerTime, time.Hour: lastCallsTimeout} {
		synctest.Test(t, func(t *testing.T) {
			s, began := newServer(), time.Now()
			s.Open(slowGPUs(call), nil)
			s.Start(nil, nil)
			go prepare(t.Context(), s, "node")
			synctest.Wait()
			s.FinishCalls(t.Context())
			assert.Equal(t, want, time.Since(began))
		})
	}
}
