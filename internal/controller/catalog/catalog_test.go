package catalog_test

import (
	"testing"
	"testing/synctest"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/controller/catalog"
)

func TestOffersAreIncompleteUntilAPoolsLastSliceIsRewritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slice := func(name string, generation int64, offer string) *resourceapi.ResourceSlice {
			return &resourceapi.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourceapi.ResourceSliceSpec{
				Pool: resourceapi.ResourcePool{Name: "node", Generation: generation, ResourceSliceCount: 2}, Devices: []resourceapi.Device{{Name: offer}},
			}}
		}
		client, changes := fake.NewClientset(slice("a", 1, "old"), slice("b", 1, "same")), make(chan struct{}, 4)
		c, err := catalog.New(t.Context(), client)
		assert.NoError(t, err)
		c.OnChange(func() { changes <- struct{}{} })
		incompleteAfter := func(update *resourceapi.ResourceSlice) bool {
			_, err := client.ResourceV1().ResourceSlices().Update(t.Context(), update, metav1.UpdateOptions{})
			assert.NoError(t, err)
			synctest.Wait()
			offers, err := c.Offers(t.Context())
			assert.NoError(t, err)
			synctest.Wait()
			return offers.Incomplete
		}
		assert.Equal(t, false, incompleteAfter(slice("a", 1, "old")))
		assert.Equal(t, true, incompleteAfter(slice("a", 2, "new")))
		assert.Equal(t, false, incompleteAfter(slice("b", 2, "same")))
		assert.Equal(t, 2, len(changes))
	})
}
