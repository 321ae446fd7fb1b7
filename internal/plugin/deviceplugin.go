package plugin

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
)

const reasonDevicePlugin = "DevicePluginRunning"

// devicePluginTrouble says so if Intel's device plugin offers the node's GPUs too. Only a device
// plugin puts these resources in a Node's status, and the kubelet counts them down to 0 when it goes.
func devicePluginTrouble(node *corev1.Node) string {
	var offered []string
	for _, name := range []corev1.ResourceName{names.ResourceI915, names.ResourceXe} {
		if amount := node.Status.Allocatable[name]; amount.Sign() > 0 {
			offered = append(offered, string(name))
		}
	}
	if len(offered) == 0 {
		return ""
	}
	return fmt.Sprintf("a device plugin also offers this node's GPUs, as %s, so one could be handed out twice; "+
		"remove the device plugin, or exclude its GPUs in plugin.rules", strings.Join(offered, " and "))
}
