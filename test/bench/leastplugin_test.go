//go:build bench

package bench

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
)

// leastPlugin has none of the driver's code, and does the least that a durable Prepare does: Kubernetes'
// library reads the claim, and one small file is replaced so that it survives a power cut.
type leastPlugin struct {
	kubeletplugin.DRAPlugin
	dir string
}

func (l leastPlugin) PrepareResourceClaims(_ context.Context, claims []*resourceapi.ResourceClaim) (map[types.UID]kubeletplugin.PrepareResult, error) {
	temp := filepath.Join(l.dir, "next")
	file, err := os.Create(temp)
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(l.dir)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	err = errors.Join(errorOf(file.WriteString(string(claims[0].UID))), file.Sync(), file.Close(), os.Rename(temp, filepath.Join(l.dir, "checkpoint")), dir.Sync(), dir.Close())
	return map[types.UID]kubeletplugin.PrepareResult{claims[0].UID: {Devices: make([]kubeletplugin.Device, 1)}}, err
}

func (leastPlugin) UnprepareResourceClaims(context.Context, []kubeletplugin.NamespacedObject) (map[types.UID]error, error) {
	return nil, nil
}

// startLeast serves in this process, and takes claims for as many devices as another plugin has.
func (p plane) startLeast(like *draPlugin) *draPlugin {
	const node = "least"
	config, err := clientcmd.BuildConfigFromFlags("", p.kubeconfigOf("kubelet-plugin", node))
	p.must(errors.Join(err, p.addNode(node)))
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	p.must(err)
	dir := p.tempDir("/var/tmp")
	helper, err := kubeletplugin.Start(p.b.Context(), leastPlugin{dir: dir}, kubeletplugin.DriverName(like.whole[0].Driver), kubeletplugin.KubeClient(client),
		kubeletplugin.PluginDataDirectoryPath(dir), kubeletplugin.RegistrationService(false))
	p.must(err)
	p.b.Cleanup(helper.Stop)
	connection, _ := p.dial(dir + "/dra*.sock")
	least := &draPlugin{process: like.process, DRAPluginClient: drapb.NewDRAPluginClient(connection), node: node}
	for _, result := range like.whole {
		result.Pool = node
		least.whole = append(least.whole, result)
	}
	return least
}
