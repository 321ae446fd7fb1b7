package catalog

import (
	"cmp"
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/plan"
)

const byPool = "pool"

func poolOf(object any) ([]string, error) { return []string{object.(*digest).pool.Name}, nil }

// Pool returns what a node publishes, as the scheduler reads it.
func (c *Catalog) Pool(node string) (pool plan.Pool) {
	objects, _ := c.informer.GetIndexer().ByIndex(byPool, node)
	digests := make([]*digest, len(objects))
	for i, object := range objects {
		digests[i] = object.(*digest)
	}
	slices.SortFunc(digests, func(a, b *digest) int { return cmp.Compare(a.Name, b.Name) })
	for _, slice := range digests {
		pool.Offers, pool.Counters = append(pool.Offers, slice.offers...), append(pool.Counters, slice.counters...)
		pool.Incomplete = pool.Incomplete || slice.pool != digests[0].pool || slice.pool.ResourceSliceCount != int64(len(digests))
	}
	return pool
}

// OnPoolChange has a function called with each node whose slices change.
func (c *Catalog) OnPoolChange(changed func(node string)) error {
	tell := func(object any) {
		if tombstone, missed := object.(cache.DeletedFinalStateUnknown); missed {
			object = tombstone.Obj
		}
		if slice, known := object.(*digest); known {
			changed(slice.pool.Name)
		}
	}
	_, err := c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: tell, DeleteFunc: tell, UpdateFunc: func(_, after any) { tell(after) }})
	return err
}
