//go:build e2e

package framework

import (
	"errors"
	"maps"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

func (c *Cluster) slices() (*resourceapi.ResourceSliceList, error) {
	return c.Core.ResourceV1().ResourceSlices().List(c.Ctx, metav1.ListOptions{FieldSelector: "spec.driver=" + names.Driver + ",spec.nodeName=" + c.Node})
}

func (c *Cluster) offers() (map[string]resourceapi.Device, error) {
	list, err := c.slices()
	if err != nil {
		return nil, err
	}
	offers := map[string]resourceapi.Device{}
	for _, slice := range list.Items {
		for _, device := range slice.Spec.Devices {
			// Like the order, it changes when idle VFs go.
			delete(device.Attributes, names.AttrDeferred)
			offers[device.Name] = device
		}
	}
	return offers, nil
}

func (c *Cluster) awaitOffers(earlier map[string]resourceapi.Device) error {
	return poll("the earlier offers", func() error {
		now, err := c.offers()
		return errors.Join(err, Differ("offers", earlier, now))
	})
}

// Offers returns what the node publishes for the tenants of a GPU, by device name.
func (f *Framework) Offers(gpu GPU) map[string]resourceapi.Device {
	f.t.Helper()
	offers, err := f.offers()
	f.Must(err)
	maps.DeleteFunc(offers, func(name string, _ resourceapi.Device) bool {
		return !strings.HasPrefix(name, names.Device(gpu.UID)) || names.IsAdminOffer(name)
	})
	return offers
}

// AwaitTaints waits until every offer of a GPU has NoSchedule taints for just these reasons.
func (f *Framework) AwaitTaints(gpu GPU, reasons ...string) {
	f.t.Helper()
	f.Eventually("the taints of GPU "+gpu.UID, func() error {
		offers := f.Offers(gpu)
		if len(offers) == 0 {
			return errors.New("it has no offers")
		}
		var err error
		for _, offer := range offers {
			err = errors.Join(err, CheckTaints(offer, reasons...))
		}
		return err
	})
}

// CheckTaints returns nil if an offer has NoSchedule taints for just these reasons.
func CheckTaints(offer resourceapi.Device, reasons ...string) error {
	want, got := map[string]resourceapi.DeviceTaintEffect{}, map[string]resourceapi.DeviceTaintEffect{}
	for _, reason := range reasons {
		want[names.Driver+"/"+reason] = resourceapi.DeviceTaintEffectNoSchedule
	}
	for _, taint := range offer.Taints {
		got[taint.Key] = taint.Effect
	}
	return Differ("taints of "+offer.Name, want, got)
}
