// Package catalog names Intel GPUs by their PCI device ID.
//
// The IDs are those of Linux's include/drm/intel/pciids.h. Product names follow Intel's compute
// runtime, then the PCI ID database.
package catalog

// Entry describes the GPUs with one PCI device ID.
type Entry struct {
	// Product is the name under which the GPU is sold.
	Product string
	// Model and Family are what Intel's DRA driver publishes, where it knows the ID, because
	// selectors depend on that. This includes its swap of the Max 1450 and the Max 1550.
	Model, Family string
	Integrated    bool
}

// Lookup returns the entry of a device ID, or names that say it is unknown.
func Lookup(id uint16) (entry Entry, known bool) {
	switch id {
	case 0x56c0:
		return Entry{"Data Center GPU Flex 170", "Flex 170", "Data Center Flex", false}, true
	case 0x56c1:
		return Entry{"Data Center GPU Flex 140", "Flex 140", "Data Center Flex", false}, true
	case 0x56c2:
		return Entry{"Data Center GPU Flex 170V", "Flex 170V", "Data Center Flex", false}, true
	case 0xe202, 0xe20d, 0xe210, 0xe216, 0xe220, 0xe221:
		return Entry{"Battlemage Graphics", "Battlemage", "Arc B-Series", false}, true
	case 0xe209, 0xe20b:
		return Entry{"Arc B580", "B580", "Arc B-Series", false}, true
	case 0xe20c:
		return Entry{"Arc B570", "B570", "Arc B-Series", false}, true
	case 0xe211:
		return Entry{"Arc Pro B60", "B60", "Arc Pro B-Series", false}, true
	case 0xe212:
		return Entry{"Arc Pro B50", "B50", "Arc Pro B-Series", false}, true
	case 0xe222:
		return Entry{"Arc Pro B65", "B65", "Arc Pro B-Series", false}, true
	case 0xe223:
		return Entry{"Arc Pro B70", "B70", "Arc Pro B-Series", false}, true
	case 0x674c, 0x674d, 0x674e, 0x674f, 0x6750:
		return Entry{"Crescent Island Graphics", "Crescent Island", "Crescent Island", false}, true
	case 0x4905:
		return Entry{"Iris Xe MAX Graphics", "Iris Xe MAX Graphics", "Iris Xe discrete", false}, true
	case 0x4906:
		return Entry{"Iris Xe Pod", "Iris Xe Pod", "Iris Xe discrete", false}, true
	case 0x4907:
		return Entry{"Server GPU SG-18M", "Server GPU SG-18M", "Iris Xe discrete", false}, true
	case 0x4908:
		return Entry{"Iris Xe Graphics", "Iris Xe Graphics", "Iris Xe discrete", false}, true
	case 0x4909:
		return Entry{"Iris Xe MAX 100 Graphics", "Iris Xe MAX 100 Graphics", "Iris Xe discrete", false}, true
	case 0x5690:
		return Entry{"Arc A770M", "A770M", "Arc A-Series", false}, true
	case 0x5691:
		return Entry{"Arc A730M", "A730M", "Arc A-Series", false}, true
	case 0x5692:
		return Entry{"Arc A550M", "A550M", "Arc A-Series", false}, true
	case 0x5693:
		return Entry{"Arc A370M", "A370M", "Arc A-Series", false}, true
	case 0x5694:
		return Entry{"Arc A350M", "A350M", "Arc A-Series", false}, true
	case 0x5695:
		return Entry{"Iris Xe MAX A200M", "Iris Xe MAX A200M", "Arc A-Series", false}, true
	case 0x5696:
		return Entry{"Arc A570M", "A570M", "Arc A-Series", false}, true
	case 0x5697:
		return Entry{"Arc A530M", "A530M", "Arc A-Series", false}, true
	case 0x56a0:
		return Entry{"Arc A770", "A770", "Arc A-Series", false}, true
	case 0x56a1:
		return Entry{"Arc A750", "A750", "Arc A-Series", false}, true
	case 0x56a2:
		return Entry{"Arc A580", "A580", "Arc A-Series", false}, true
	case 0x56a3, 0x56a4:
		return Entry{"Alchemist Graphics", "Alchemist", "Arc A-Series", false}, true
	case 0x56a5:
		return Entry{"Arc A380", "A380", "Arc A-Series", false}, true
	case 0x56a6:
		return Entry{"Arc A310", "A310", "Arc A-Series", false}, true
	case 0x56b0:
		return Entry{"Arc Pro A30M", "A30M", "Arc Pro A-Series", false}, true
	case 0x56b1:
		return Entry{"Arc Pro A40/A50", "A40/A50", "Arc Pro A-Series", false}, true
	case 0x56b2:
		return Entry{"Arc Pro A60M", "A60M", "Arc Pro A-Series", false}, true
	case 0x56b3:
		return Entry{"Arc Pro A60", "A60", "Arc Pro A-Series", false}, true
	case 0x56ba:
		return Entry{"Arc A380E", "A380E", "Arc A-Series", false}, true
	case 0x56bb:
		return Entry{"Arc A310E", "A310E", "Arc A-Series", false}, true
	case 0x56bc:
		return Entry{"Arc A370E", "A370E", "Arc A-Series", false}, true
	case 0x56bd:
		return Entry{"Arc A350E", "A350E", "Arc A-Series", false}, true
	case 0x56be:
		return Entry{"Arc A750E", "A750E", "Arc A-Series", false}, true
	case 0x56bf:
		return Entry{"Arc A580E", "A580E", "Arc A-Series", false}, true
	case 0x0b69:
		return Entry{"Data Center GPU Max 1450", "Max 1550", "Data Center Max", false}, true
	case 0x0b6e:
		return Entry{"Data Center GPU Max 1100C", "Max 1100C", "Data Center Max", false}, true
	case 0x0bd0:
		return Entry{"Ponte Vecchio Graphics", "Max 1550", "Data Center Max", false}, true
	case 0x0bd4:
		return Entry{"Data Center GPU Max 1550VG", "Max 1550VG", "Data Center Max", false}, true
	case 0x0bd5:
		return Entry{"Data Center GPU Max 1550", "Max 1550", "Data Center Max", false}, true
	case 0x0bd6:
		return Entry{"Data Center GPU Max 1550", "Max 1450", "Data Center Max", false}, true
	case 0x0bd7, 0x0bd8:
		return Entry{"Data Center GPU Max 1350", "Max 1350", "Data Center Max", false}, true
	case 0x0bd9, 0x0bda, 0x0bdb:
		return Entry{"Data Center GPU Max 1100", "Max 1100", "Data Center Max", false}, true
	case 0x46d0, 0x46d1, 0x46d2:
		return Entry{"UHD Graphics", "Alder Lake-N", "Intel Graphics", true}, true
	case 0x46d3, 0x46d4:
		return Entry{"Intel Graphics", "Alder Lake-N", "Intel Graphics", true}, true
	case 0x4626:
		return Entry{"UHD Graphics", "Alder Lake-P", "Iris Xe", true}, true
	case 0x4628, 0x462a, 0x46a3, 0x46b3, 0x46c3:
		return Entry{"UHD Graphics", "Alder Lake-P", "Intel Graphics", true}, true
	case 0x46a0, 0x46a1, 0x46a2, 0x46b2, 0x46c0, 0x46c2:
		return Entry{"Alder Lake-P Graphics", "Alder Lake-P", "Intel Graphics", true}, true
	case 0x46a6, 0x46a8, 0x46aa, 0x46b0, 0x46b1, 0x46c1:
		return Entry{"Iris Xe Graphics", "Alder Lake-P", "Intel Graphics", true}, true
	case 0x4680, 0x4690:
		return Entry{"UHD Graphics 770", "Alder Lake-S", "Intel Graphics", true}, true
	case 0x4682, 0x4692:
		return Entry{"UHD Graphics 730", "Alder Lake-S", "Intel Graphics", true}, true
	case 0x4688, 0x468a, 0x468b:
		return Entry{"UHD Graphics", "Alder Lake-S", "Intel Graphics", true}, true
	case 0x4693:
		return Entry{"UHD Graphics 710", "Alder Lake-S", "Intel Graphics", true}, true
	case 0x7d51:
		return Entry{"Arc Graphics", "Arrow Lake-H", "Intel Graphics", true}, true
	case 0x7dd1:
		return Entry{"Intel Graphics", "Arrow Lake-H", "Intel Graphics", true}, true
	case 0x7d67, 0xb640:
		return Entry{"Intel Graphics", "Arrow Lake-S", "Intel Graphics", true}, true
	case 0x7d41:
		return Entry{"Intel Graphics", "Arrow Lake-U", "Intel Graphics", true}, true
	case 0x6420, 0x64b0:
		return Entry{"Intel Graphics", "Lunar Lake", "Intel Graphics", true}, true
	case 0x64a0:
		return Entry{"Arc 130V/140V", "Lunar Lake", "Intel Graphics", true}, true
	case 0x7d40, 0x7d45, 0x7d60, 0x7dd5:
		return Entry{"Intel Graphics", "Meteor Lake", "Intel Graphics", true}, true
	case 0x7d55:
		return Entry{"Arc Graphics", "Meteor Lake", "Intel Graphics", true}, true
	case 0xb080, 0xb082:
		return Entry{"Arc B390", "B390", "Arc B-Series", true}, true
	case 0xb081, 0xb083:
		return Entry{"Arc B370", "B370", "Arc B-Series", true}, true
	case 0xb084, 0xb086:
		return Entry{"Arc Pro B390", "B390", "Arc B-Series", true}, true
	case 0xb085, 0xb087:
		return Entry{"Arc Pro B370", "B370", "Arc B-Series", true}, true
	case 0xb08f, 0xb090, 0xb0a0, 0xb0b0:
		return Entry{"Intel Graphics", "Panther Lake", "Intel Graphics", true}, true
	case 0xd740, 0xd741, 0xd742, 0xd743, 0xd744, 0xd745, 0xd74a, 0xd74b:
		return Entry{"Nova Lake-S Graphics", "Nova Lake-S", "Intel Graphics", true}, true
	case 0xd750, 0xd751, 0xd752, 0xd753, 0xd754, 0xd755, 0xd756, 0xd757, 0xd75f:
		return Entry{"Nova Lake-P Graphics", "Nova Lake-P", "Intel Graphics", true}, true
	case 0x4c80, 0x4c8c:
		return Entry{"Rocket Lake Graphics", "Rocket Lake", "Intel Graphics", true}, true
	case 0x4c8a:
		return Entry{"UHD Graphics 750", "Rocket Lake", "Intel Graphics", true}, true
	case 0x4c8b:
		return Entry{"UHD Graphics 730", "Rocket Lake", "Intel Graphics", true}, true
	case 0x4c90:
		return Entry{"UHD Graphics P750", "Rocket Lake", "Intel Graphics", true}, true
	case 0x4c9a:
		return Entry{"UHD Graphics", "Rocket Lake", "Intel Graphics", true}, true
	case 0xa720, 0xa7a8:
		return Entry{"UHD Graphics", "Raptor Lake-P", "Intel Graphics", true}, true
	case 0xa7a0:
		return Entry{"Iris Xe Graphics", "Raptor Lake-P", "Iris Xe", true}, true
	case 0xa7aa, 0xa7ab:
		return Entry{"Intel Graphics", "Raptor Lake-P", "Intel Graphics", true}, true
	case 0xa780:
		return Entry{"UHD Graphics 770", "Raptor Lake-S", "Intel Graphics", true}, true
	case 0xa781, 0xa783, 0xa789:
		return Entry{"Raptor Lake-S Graphics", "Raptor Lake-S", "Intel Graphics", true}, true
	case 0xa782:
		return Entry{"UHD Graphics 730", "Raptor Lake-S", "Intel Graphics", true}, true
	case 0xa788, 0xa78a, 0xa78b:
		return Entry{"UHD Graphics", "Raptor Lake-S", "Intel Graphics", true}, true
	case 0xa721, 0xa7a9:
		return Entry{"UHD Graphics", "Raptor Lake-U", "Intel Graphics", true}, true
	case 0xa7a1:
		return Entry{"Iris Xe Graphics", "Raptor Lake-U", "Intel Graphics", true}, true
	case 0xa7ac, 0xa7ad:
		return Entry{"Intel Graphics", "Raptor Lake-U", "Intel Graphics", true}, true
	case 0x9a40, 0x9a49:
		return Entry{"Iris Xe Graphics", "Tiger Lake", "Intel Graphics", true}, true
	case 0x9a59, 0x9ac0, 0x9ac9, 0x9ad9, 0x9af8:
		return Entry{"Tiger Lake Graphics", "Tiger Lake", "Intel Graphics", true}, true
	case 0x9a60, 0x9a68, 0x9a70, 0x9a78:
		return Entry{"UHD Graphics", "Tiger Lake", "Intel Graphics", true}, true
	case 0xfd80, 0xfd81:
		return Entry{"Intel Graphics", "Wildcat Lake", "Intel Graphics", true}, true
	}
	return Entry{"Unknown", "Unknown", "Unknown", false}, false
}
