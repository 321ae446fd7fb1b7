package controller

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"unique"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

// encodedOffer is a device without its taints. The nodes of a fleet have the same few, which are kept once.
type encodedOffer = unique.Handle[string]

// digest is what is kept of a ResourceSlice.
type digest struct {
	metav1.ObjectMeta
	node string
	// offers is by name, since their order changes with every claim.
	offers []encodedOffer
}

// catalog knows the cluster's offers. It starts to watch them when it is first asked, so a cluster with
// no quota pays nothing for it.
type catalog struct {
	informer cache.SharedIndexInformer
	synced   cache.DoneChecker
	start    func()

	mu sync.Mutex
	// nodes is nil while it is out of date.
	nodes [][]*resourceapi.Device
}

func newCatalog(ctx context.Context, client kubernetes.Interface, changed func()) (*catalog, error) {
	c := &catalog{informer: resourceinformers.NewFilteredResourceSliceInformer(client, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = resourceapi.ResourceSliceSelectorDriver + "=" + names.Driver
	})}
	c.start = sync.OnceFunc(func() { go c.informer.RunWithContext(ctx) })
	if err := c.informer.SetTransform(digestOf); err != nil {
		return nil, err
	}
	outdate := func(any) {
		c.mu.Lock()
		c.nodes = nil
		c.mu.Unlock()
		changed()
	}
	registration, err := c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: outdate, DeleteFunc: outdate, UpdateFunc: func(before, after any) {
		if !slices.Equal(before.(*digest).offers, after.(*digest).offers) {
			outdate(after)
		}
	}})
	if err != nil {
		return nil, err
	}
	c.synced = registration.HasSyncedChecker()
	return c, nil
}

func digestOf(object any) (any, error) {
	slice, isSlice := object.(*resourceapi.ResourceSlice)
	if !isSlice {
		return object, nil
	}
	d := &digest{ObjectMeta: metav1.ObjectMeta{Name: slice.Name, ResourceVersion: slice.ResourceVersion}, node: slice.Spec.Pool.Name}
	byName := map[string]resourceapi.Device{}
	for _, device := range slice.Spec.Devices {
		byName[device.Name] = device
	}
	for _, name := range sets.List(sets.KeySet(byName)) {
		device := byName[name]
		device.Taints = nil
		encoded, err := device.Marshal()
		if err != nil {
			return nil, err
		}
		d.offers = append(d.offers, unique.Make(string(encoded)))
	}
	return d, nil
}

// offers returns those of each node, and nodes that are alike once.
func (c *catalog) offers(ctx context.Context) ([][]*resourceapi.Device, error) {
	if c.start(); !cache.WaitFor(ctx, "", c.synced) {
		return nil, fmt.Errorf("read the ResourceSlices: %w", context.Cause(ctx))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.nodes != nil {
		return c.nodes, nil
	}
	decoded, byNode := map[encodedOffer]*resourceapi.Device{}, map[string][]*resourceapi.Device{}
	for _, object := range c.informer.GetStore().List() {
		slice := object.(*digest)
		for _, encoded := range slice.offers {
			if decoded[encoded] == nil {
				decoded[encoded] = &resourceapi.Device{}
				if err := decoded[encoded].Unmarshal([]byte(encoded.Value())); err != nil {
					return nil, err
				}
			}
			byNode[slice.node] = append(byNode[slice.node], decoded[encoded])
		}
	}
	for _, offers := range byNode {
		if !slices.ContainsFunc(c.nodes, func(other []*resourceapi.Device) bool { return slices.Equal(other, offers) }) {
			c.nodes = append(c.nodes, offers)
		}
	}
	return c.nodes, nil
}
