package fdinfo_test

import (
	"testing"
	"testing/fstest"

	"k8s.io/utils/clock"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/fdinfo"
	"github.com/intelgpudra/intel-gpu-dra/internal/machine/sysfs"
)

func TestResidencyIsReadOnlyOfGPUsThatAreOpen(t *testing.T) {
	const xe, i915, closed = "0000:03:00.0", "0000:04:00.0", "0000:05:00.0"
	render, media := sysfs.Device(xe, "tile0/gt0/gtidle/idle_residency_ms"), sysfs.Device(xe, "tile0/gt1/gtidle/idle_residency_ms")
	rc6 := sysfs.Device(i915, "drm/card1/gt/gt0/rc6_residency_ms")
	tree := fstest.MapFS{
		render: {Data: []byte("7\n")}, media: {Data: []byte("8\n")}, rc6: {Data: []byte("9\n")},
		sysfs.Device(closed, "tile0/gt0/gtidle/idle_residency_ms"): {Data: []byte("1\n")},
	}
	open := map[string]fdinfo.Reading{"pod": {Clients: map[fdinfo.ID]fdinfo.Client{{Address: xe}: {}, {Address: i915}: {}}}}
	assert.Equal(t, map[string]fdinfo.Residency{xe: {render: 7, media: 8}, i915: {rc6: 9}}, fdinfo.NewResidencyReader(tree, clock.RealClock{}).Read(open))
}
