package catalog_test

import (
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/intelgpudra/intel-gpu-dra/internal/allocation/offer"
	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/discovery"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/catalog"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/checkpoint"
)

const (
	first, firstUID   = "0000:03:00.0", "0000:03:00.0-0x56c0"
	second, secondUID = "0000:04:00.0", "0000:04:00.0-0x56c0"
)

func scanOf(address string, id discovery.DeviceID) discovery.Inventory {
	gpu := discovery.GPU{Address: address, DeviceID: id, Driver: "i915", MemoryMiB: new(uint64(1024))}
	gpu.Render = "renderD128"
	return discovery.Inventory{GPUs: []discovery.GPU{gpu}}
}

func TestAGPUThatAScanDoesNotFind(t *testing.T) {
	type outcome struct {
		Listed, Missing, Displaced []string
		Forgotten                  string
	}
	onVFIO := checkpoint.State{Rebound: map[string]checkpoint.Rebinding{firstUID: {}}}
	stays, missing := outcome{Listed: []string{firstUID}}, outcome{Listed: []string{firstUID}, Missing: []string{firstUID}}
	for name, c := range map[string]struct {
		scan      discovery.Inventory
		meanwhile func(*catalog.Catalog, checkpoint.State)
		want      outcome
	}{
		"stays listed as missing":       {want: missing},
		"is not missing while it hangs": {scan: discovery.Inventory{Skipped: []discovery.Skipped{{Address: first, Code: discovery.NoAnswer}}}, want: stays},
		"or if it was on VFIO during the scan": {want: stays, meanwhile: func(gpus *catalog.Catalog, cp checkpoint.State) {
			gpus.NoteChanges(onVFIO)
			gpus.NoteChanges(cp)
		}},
		"but is if that ended before the scan": {want: missing, meanwhile: func(gpus *catalog.Catalog, cp checkpoint.State) {
			gpus.NoteChanges(onVFIO)
			gpus.BeginScan(cp)
		}},
		"is forgotten once it is dismissed": {meanwhile: func(_ *catalog.Catalog, cp checkpoint.State) { cp.Dismissed[firstUID] = "dismissed" }, want: outcome{Forgotten: "dismissed"}},
		"or is back at another address":     {scan: scanOf(second, 0x56c0), want: outcome{Listed: []string{secondUID}, Forgotten: "it is back as " + secondUID}},
		"or another model has its slot": {scan: scanOf(first, 0x56c1), want: outcome{
			Listed: []string{first + "-0x56c1"}, Displaced: []string{firstUID}, Forgotten: "its slot now has " + first + "-0x56c1",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			gpus, cp := &catalog.Catalog{Rules: offer.Config{}, Features: offer.Features{Taints: true}}, checkpoint.State{}.Clone()
			gpus.BeginScan(cp)
			cp.Offers, cp.Dismissed = gpus.Update(cp, scanOf(first, 0x56c0), nil, nil)
			if c.meanwhile != nil {
				c.meanwhile(gpus, cp)
			}
			// The first retires the offers, and the second withdraws them.
			for range 2 {
				cp.Offers, cp.Dismissed = gpus.Update(cp, c.scan, cp.Offers.Retired(), nil)
			}
			status := gpus.LastScan
			assert.Equal(t, c.want, outcome{cp.Offers.UIDs(), sets.List(status.Missing), sets.List(status.Displaced), status.Forgotten[firstUID]}, cmpopts.EquateEmpty())
			assert.Equal(t, status.Missing.Has(firstUID), status.Allocatable[firstUID].Missing)
		})
	}
}

func TestNothingIsOfferedUntilTheRulesAreKnown(t *testing.T) {
	gpus, cp := &catalog.Catalog{}, checkpoint.State{}.Clone()
	offers, _ := gpus.Update(cp, scanOf(first, 0x56c0), nil, nil)
	assert.Equal(t, 0, len(offers))
	gpus.Rules = offer.Config{}
	offers, _ = gpus.Update(cp, scanOf(first, 0x56c0), nil, nil)
	assert.Equal(t, []string{firstUID}, offers.UIDs())
}
