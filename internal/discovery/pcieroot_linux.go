package discovery

import (
	"io/fs"

	"k8s.io/dynamic-resource-allocation/deviceattribute"
)

// pcieRoot returns "" if the root cannot be told.
func pcieRoot(sysfs fs.ReadLinkFS, address string) string {
	root, err := deviceattribute.GetPCIeRootAttributeByPCIBusID(address, deviceattribute.WithFS(sysfs))
	if err != nil {
		return ""
	}
	return *root.Value.StringValue
}
