package catalog

import (
	"math"
	"testing"
)

func TestEveryEntryFitsInAttributes(t *testing.T) {
	for id := range math.MaxUint16 + 1 {
		entry, known := Lookup(uint16(id))
		for _, name := range []string{entry.Product, entry.Model, entry.Family} {
			if name == "" || len(name) > 64 || (name == "Unknown") == known {
				t.Errorf("%#04x is %+v, known %t", id, entry, known)
			}
		}
	}
}

func TestLookup(t *testing.T) {
	for id, want := range map[uint16]Entry{
		0x56c0: {"Data Center GPU Flex 170", "Flex 170", "Data Center Flex", false},
		0xe211: {"Arc Pro B60", "B60", "Arc Pro B-Series", false},
		0xd74b: {"Nova Lake-S Graphics", "Nova Lake-S", "Intel Graphics", true},
		0xd75f: {"Nova Lake-P Graphics", "Nova Lake-P", "Intel Graphics", true},
		0xa780: {"UHD Graphics 770", "Raptor Lake-S", "Intel Graphics", true},
	} {
		if got, _ := Lookup(id); got != want {
			t.Errorf("%#04x: got %+v, want %+v", id, got, want)
		}
	}
}
