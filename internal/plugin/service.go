package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	metadatav1alpha1 "k8s.io/dynamic-resource-allocation/api/metadata/v1alpha1"
	metadatav1beta1 "k8s.io/dynamic-resource-allocation/api/metadata/v1beta1"
	"k8s.io/dynamic-resource-allocation/deviceattribute"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/klog/v2"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/ledger"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/cdi"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/metrics"
)

var errFatal = errors.New("cannot serve the kubelet any more")

// service answers the kubelet.
type service struct {
	*environment
	injection *injectionCheck
	fail      context.CancelCauseFunc
}

// PrepareResourceClaims prepares a pod's claims side by side, since each may wait for another GPU.
func (s *service) PrepareResourceClaims(ctx context.Context, claims []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	ctx, cancel := context.WithTimeout(ctx, s.PrepareTimeout)
	defer cancel()
	if !s.awaitFacts(ctx, hasStarted) {
		return nil, errors.New("the plugin is still starting; its log says what it waits for")
	}
	results := make([]kubeletplugin.PrepareResult, len(claims))
	var group sync.WaitGroup
	for i, claim := range claims {
		group.Go(func() { results[i] = s.prepare(ctx, claim) })
	}
	group.Wait()

	byUID := make(map[types.UID]kubeletplugin.PrepareResult, len(claims))
	for i, claim := range claims {
		byUID[claim.UID] = results[i]
	}
	return byUID, nil
}

func (s *service) prepare(ctx context.Context, object *resourceapi.ResourceClaim) kubeletplugin.PrepareResult {
	claim, began := ledger.ClaimOn(s.NodeName, object), s.Clock.Now()
	results := slices.Concat(claim.Held, claim.Admin)
	var err error
	if len(results) == 0 || len(results) < len(ledger.Results(object)) {
		err = fmt.Errorf("its GPUs are not on node %s", s.NodeName)
	} else {
		err = s.gpus.Prepare(ctx, claim)
	}
	if s.operations.Record(metrics.Prepare, s.Clock.Since(began), err); err != nil {
		return kubeletplugin.PrepareResult{Err: fmt.Errorf("prepare claim %s: %w", klog.KObj(object), err)}
	}
	klog.FromContext(ctx).Info("Prepared", "claim", klog.KObj(object), "uid", claim.UID)

	s.injection.offer(object)

	addresses := s.gpus.Addresses(claim.UID)
	devices := make([]kubeletplugin.Device, len(results))
	for i, result := range results {
		devices[i] = kubeletplugin.Device{
			// KubeVirt looks a request up in the metadata by its own name, without the subrequest's.
			Requests: []string{resourceclaim.BaseRequestRef(result.Request)}, PoolName: result.Pool, DeviceName: result.Device, ShareID: result.ShareID,
			CDIDeviceIDs: []string{cdi.ID(claim.UID, i)},
		}
		if i < len(addresses) {
			devices[i].Metadata = &kubeletplugin.DeviceMetadata{Attributes: map[string]resourceapi.DeviceAttribute{
				string(deviceattribute.StandardDeviceAttributePCIBusID): {StringValue: &addresses[i]},
			}}
		}
	}
	return kubeletplugin.PrepareResult{Devices: devices}
}

func (s *service) UnprepareResourceClaims(ctx context.Context, claims []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	results := make(map[types.UID]error, len(claims))
	for _, claim := range claims {
		began := s.Clock.Now()
		err := s.unprepare(ctx, string(claim.UID))
		if s.operations.Record(metrics.Unprepare, s.Clock.Since(began), err); err != nil {
			results[claim.UID] = fmt.Errorf("unprepare claim %s: %w", claim.NamespacedName, err)
			continue
		}
		results[claim.UID] = nil
		klog.FromContext(ctx).Info("Unprepared", "claim", claim.NamespacedName, "uid", claim.UID)
	}
	return results, nil
}

func (s *service) HandleError(ctx context.Context, err error, msg string) {
	if errors.Is(err, kubeletplugin.ErrRecoverable) {
		klog.FromContext(ctx).Error(err, msg)
		return
	}
	s.fail(fmt.Errorf("%w: %s: %w", errFatal, msg, err))
}

func serve(ctx context.Context, env *environment, fail context.CancelCauseFunc) (*kubeletplugin.Helper, error) {
	helper, err := kubeletplugin.Start(ctx, &service{environment: env, injection: newInjectionCheck(ctx, env), fail: fail},
		kubeletplugin.DriverName(names.Driver),
		kubeletplugin.KubeClient(env.Clients.Core),
		kubeletplugin.GRPCInterceptor(env.noteRegistration),
		kubeletplugin.PluginDataDirectoryPath(env.dataDir()),
		kubeletplugin.RegistrarDirectoryPath(env.registryDir()),
		// Part of the UID keeps the sockets' paths within their limit under a long kubelet root.
		kubeletplugin.RollingUpdate(types.UID(fmt.Sprintf("%.8s", env.PodUID))),
		kubeletplugin.GRPCInterceptor(env.calls.intercept),
		// A Prepare that waits must not block the Unprepare that it waits for.
		kubeletplugin.Serialize(false),
		// KubeVirt finds a device's address in these files, and reads only v1alpha1.
		kubeletplugin.EnableDeviceMetadata(env.VFIO, []schema.GroupVersion{metadatav1beta1.SchemeGroupVersion, metadatav1alpha1.SchemeGroupVersion}),
		kubeletplugin.CDIDirectory(env.CDIRoot),
	)
	if err != nil {
		return nil, fmt.Errorf("serve the kubelet: %w; check the Helm value plugin.kubeletRoot", err)
	}
	return helper, nil
}
