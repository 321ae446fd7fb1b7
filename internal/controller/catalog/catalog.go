// Package catalog knows which offers the cluster has.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unique"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/compile"
	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

const celCacheSize = 256

// encodedOffer is a device without its taints. The nodes of a fleet have the same few, which are kept once.
type encodedOffer = unique.Handle[string]

// digest is what is kept of a ResourceSlice.
type digest struct {
	metav1.ObjectMeta
	pool resourceapi.ResourcePool
	// offers is by name, since their order changes with every claim.
	offers []encodedOffer
}

// Catalog knows the cluster's offers. It starts to watch them when it is first asked, so a cluster with
// neither parameters nor a quota pays nothing for it.
type Catalog struct {
	informer cache.SharedIndexInformer
	handler  cache.ResourceEventHandlerRegistration
	start    func()
	cel      *cel.Cache

	mu        sync.Mutex
	listeners []func()
	// current is nil while it is out of date.
	current *Offers
}

// Offers has the offers of each node at one moment, and nodes that are alike once.
type Offers struct {
	Nodes [][]*resourceapi.Device
	CEL   *cel.Cache
	// Incomplete is true while a plugin rewrites its slices, when an offer can be in none of them.
	Incomplete bool

	mu      sync.Mutex
	byClass map[string]classOffers
}

type classOffers struct {
	class *resourceapi.DeviceClass
	nodes [][]*resourceapi.Device
}

// Of returns the part that a class admits.
func (l *Offers) Of(ctx context.Context, class *resourceapi.DeviceClass) [][]*resourceapi.Device {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byClass[class.Name].class != class {
		l.byClass[class.Name] = classOffers{class, compile.Admitted(ctx, l.CEL, class, l.Nodes)}
	}
	return l.byClass[class.Name].nodes
}

// New returns a catalog that works until ctx ends.
func New(ctx context.Context, client kubernetes.Interface) (*Catalog, error) {
	c := &Catalog{informer: resourceinformers.NewFilteredResourceSliceInformer(client, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = resourceapi.ResourceSliceSelectorDriver + "=" + names.Driver
	})}
	c.cel = cel.NewCache(celCacheSize, cel.Features{EnableConsumableCapacity: true})
	c.start = sync.OnceFunc(func() { go c.informer.RunWithContext(ctx) })
	transformErr := c.informer.SetTransform(digestOf)
	registration, err := c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { c.invalidate(true) }, DeleteFunc: func(any) { c.invalidate(true) },
		UpdateFunc: func(before, after any) { c.invalidate(!slices.Equal(before.(*digest).offers, after.(*digest).offers)) },
	})
	c.handler = registration
	return c, errors.Join(transformErr, err)
}

// OnChange has a function called when an answer that was given may no longer hold. It must not ask again itself.
func (c *Catalog) OnChange(listener func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(c.listeners, listener)
}

func (c *Catalog) invalidate(offersDiffer bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil && (offersDiffer || c.current.Incomplete) {
		c.current = nil
		for _, listener := range c.listeners {
			listener()
		}
	}
}

func digestOf(object any) (any, error) {
	slice, isSlice := object.(*resourceapi.ResourceSlice)
	if !isSlice {
		return object, nil
	}
	d := &digest{ObjectMeta: metav1.ObjectMeta{Name: slice.Name, ResourceVersion: slice.ResourceVersion}, pool: slice.Spec.Pool}
	byName := func(a, b resourceapi.Device) int { return cmp.Compare(a.Name, b.Name) }
	for _, device := range slices.SortedFunc(slices.Values(slice.Spec.Devices), byName) {
		device.Taints = nil
		// A default that never fits comes and goes with what is booked.
		if memory := device.Capacity[names.Memory]; memory.RequestPolicy != nil && memory.RequestPolicy.ValidRange != nil && memory.RequestPolicy.Default.Cmp(memory.Value) > 0 {
			memory.RequestPolicy.Default, memory.RequestPolicy.ValidRange.Max = new(names.MiB(0)), &memory.Value
		}
		encoded, err := device.Marshal()
		if err != nil {
			return nil, err
		}
		d.offers = append(d.offers, unique.Make(string(encoded)))
	}
	return d, nil
}

// Offers returns the present offers, which callers share.
func (c *Catalog) Offers(ctx context.Context) (*Offers, error) {
	c.start()
	if !cache.WaitFor(ctx, "", c.handler.HasSyncedChecker()) {
		return nil, fmt.Errorf("read the ResourceSlices: %w", context.Cause(ctx))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil {
		return c.current, nil
	}
	decoded, byNode := map[encodedOffer]*resourceapi.Device{}, map[string][]*resourceapi.Device{}
	slicesOf := map[resourceapi.ResourcePool]int64{}
	for _, object := range c.informer.GetStore().List() {
		slice := object.(*digest)
		slicesOf[slice.pool]++
		for _, encoded := range slice.offers {
			if decoded[encoded] == nil {
				decoded[encoded] = &resourceapi.Device{}
				if err := decoded[encoded].Unmarshal([]byte(encoded.Value())); err != nil {
					return nil, err
				}
			}
			byNode[slice.pool.Name] = append(byNode[slice.pool.Name], decoded[encoded])
		}
	}
	c.current = &Offers{CEL: c.cel, byClass: map[string]classOffers{}}
	for pool, count := range slicesOf {
		c.current.Incomplete = c.current.Incomplete || count != pool.ResourceSliceCount
	}
	for _, offers := range byNode {
		if !slices.ContainsFunc(c.current.Nodes, func(other []*resourceapi.Device) bool { return slices.Equal(other, offers) }) {
			c.current.Nodes = append(c.current.Nodes, offers)
		}
	}
	return c.current, nil
}
