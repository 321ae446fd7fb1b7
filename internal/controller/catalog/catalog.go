// Package catalog knows which offers the cluster has.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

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

// Catalog knows the cluster's offers. It starts to watch them when it is first asked, which only the leader does.
type Catalog struct {
	informer cache.SharedIndexInformer
	handler  cache.ResourceEventHandlerRegistration
	start    func()
	cel      *cel.Cache
	devices  devices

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
	c := &Catalog{informer: resourceinformers.NewFilteredResourceSliceInformer(client, 0, cache.Indexers{byPool: poolOf}, func(options *metav1.ListOptions) {
		options.FieldSelector = resourceapi.ResourceSliceSelectorDriver + "=" + names.Driver
	})}
	c.cel = cel.NewCache(celCacheSize, cel.Features{EnableConsumableCapacity: true})
	c.start = sync.OnceFunc(func() { go c.informer.RunWithContext(ctx) })
	transformErr := c.informer.SetTransform(c.devices.digestOf)
	registration, err := c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { c.invalidate(true) }, DeleteFunc: func(any) { c.invalidate(true) },
		UpdateFunc: func(before, after any) { c.invalidate(!slices.Equal(before.(*digest).steady, after.(*digest).steady)) },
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

// Sync returns once the catalog has read the cluster.
func (c *Catalog) Sync(ctx context.Context) error {
	c.start()
	if !cache.WaitFor(ctx, "", c.handler.HasSyncedChecker()) {
		return fmt.Errorf("read the ResourceSlices: %w", context.Cause(ctx))
	}
	return nil
}

// Offers returns the present offers, which callers share.
func (c *Catalog) Offers(ctx context.Context) (*Offers, error) {
	if err := c.Sync(ctx); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil {
		return c.current, nil
	}
	byNode, slicesOf := map[string][]*resourceapi.Device{}, map[resourceapi.ResourcePool]int64{}
	for _, object := range c.informer.GetStore().List() {
		slice := object.(*digest)
		slicesOf[slice.Pool]++
		byNode[slice.Pool.Name] = append(byNode[slice.Pool.Name], slice.steady...)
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
