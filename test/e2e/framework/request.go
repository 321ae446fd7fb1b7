//go:build e2e

package framework

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// Request is a request of a hand-written claim. Its methods return a changed copy.
type Request struct {
	exact     resourceapi.ExactDeviceRequest
	fallbacks []Request
}

// From starts a request for one device of a class.
func From(class string) Request {
	return Request{exact: resourceapi.ExactDeviceRequest{DeviceClassName: class}}
}

// Whole asks for one of some GPUs, whole.
func Whole(gpus ...GPU) Request { return From(names.ClassWhole).On(gpus...) }

// Share asks for a share of a GPU.
func Share(gpu GPU, memoryMiB, millicores uint64) Request {
	return From(names.ClassShared).On(gpu).Memory(memoryMiB).Millicores(millicores)
}

// VF asks for a VF of a GPU.
func VF(gpu GPU, memoryMiB uint64) Request { return From(names.ClassVF).On(gpu).Memory(memoryMiB) }

// On keeps the request to some GPUs.
func (r Request) On(gpus ...GPU) Request {
	var uids []string
	for _, gpu := range gpus {
		uids = append(uids, strconv.Quote(gpu.UID))
	}
	r.exact.Selectors = []resourceapi.DeviceSelector{{CEL: &resourceapi.CELDeviceSelector{
		Expression: fmt.Sprintf("device.attributes[%q].parentUID in [%s]", names.Driver, strings.Join(uids, ", ")),
	}}}
	return r
}

// Memory asks for that much memory.
func (r Request) Memory(mib uint64) Request { return r.withCapacity(names.Memory, names.MiB(mib)) }

// Millicores asks for that much of the GPU's time.
func (r Request) Millicores(n uint64) Request {
	return r.withCapacity(names.Millicores, names.Count(n))
}

// Shares asks for that many of Intel's consumable shares.
func (r Request) Shares(n uint64) Request { return r.withCapacity(names.Shares, names.Count(n)) }

func (r Request) withCapacity(name resourceapi.QualifiedName, amount resource.Quantity) Request {
	requests := map[resourceapi.QualifiedName]resource.Quantity{}
	if r.exact.Capacity != nil {
		maps.Copy(requests, r.exact.Capacity.Requests)
	}
	requests[name] = amount
	r.exact.Capacity = &resourceapi.CapacityRequirements{Requests: requests}
	return r
}

// Count asks for several devices.
func (r Request) Count(n int64) Request {
	r.exact.Count = n
	return r
}

// All asks for every device of the class.
func (r Request) All() Request {
	r.exact.AllocationMode = resourceapi.DeviceAllocationModeAll
	return r
}

// AdminAccess asks to see devices without holding them.
func (r Request) AdminAccess() Request {
	r.exact.AdminAccess = new(true)
	return r
}

// Tolerating accepts devices that are tainted for a reason.
func (r Request) Tolerating(reason string) Request {
	r.exact.Tolerations = []resourceapi.DeviceToleration{{Key: names.TaintKey(reason), Operator: resourceapi.DeviceTolerationOpExists}}
	return r
}

// OrElse names what to try if the request cannot be met.
func (r Request) OrElse(fallbacks ...Request) Request {
	r.fallbacks = fallbacks
	return r
}

func (r Request) build(name string) resourceapi.DeviceRequest {
	if r.fallbacks == nil {
		return resourceapi.DeviceRequest{Name: name, Exactly: &r.exact}
	}
	request := resourceapi.DeviceRequest{Name: name}
	for i, choice := range append([]Request{r}, r.fallbacks...) {
		exact := choice.exact
		request.FirstAvailable = append(request.FirstAvailable, resourceapi.DeviceSubRequest{
			Name: fmt.Sprint("choice-", i), DeviceClassName: exact.DeviceClassName, Selectors: exact.Selectors,
			AllocationMode: exact.AllocationMode, Count: exact.Count, Capacity: exact.Capacity, Tolerations: exact.Tolerations,
		})
	}
	return request
}
