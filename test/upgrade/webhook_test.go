//go:build e2e

package upgrade

import (
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

// webhookObjects returns those that exist of the objects with which the release has enforced quotas.
func webhookObjects(f *framework.Framework) []string {
	out, err := f.Kubectl("-n", framework.DriverNamespace, "get", "--ignore-not-found", "-o", "name",
		"service/intel-gpu-dra-quota", "secret/intel-gpu-dra-quota", "validatingwebhookconfiguration/intel-gpu-dra-quota",
		"validatingadmissionpolicy/intel-gpu-dra-quota-writes", "validatingadmissionpolicybinding/intel-gpu-dra-quota-writes")
	f.Must(err)
	return strings.Fields(out)
}
