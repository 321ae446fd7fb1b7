//go:build bench

package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	drapb "k8s.io/kubelet/pkg/apis/dra/v1"
	registerapi "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/intelgpudra/intel-gpu-dra/internal/names"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/atomicfile"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
)

const (
	prepareRounds = 25
	// idleTime covers two rescans.
	idleTime = 35 * time.Second
)

// draPlugin is any DRA plugin, known only by its socket and its ResourceSlices.
type draPlugin struct {
	process
	drapb.DRAPluginClient
	node string
	// whole has a result for each device that takes one allocation.
	whole []resourceapi.DeviceRequestAllocationResult
}

func (p plane) tempDir(parent string) string {
	dir, err := os.MkdirTemp(parent, "b")
	p.must(err)
	p.b.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (p plane) dial(pattern string) (connection *grpc.ClientConn, socket string) {
	p.await(pattern, func() bool {
		found, _ := filepath.Glob(pattern)
		socket = cmp.Or(found...)
		return socket != ""
	})
	connection, err := grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	p.must(err)
	p.b.Cleanup(func() { _ = connection.Close() })
	return connection, socket
}

// listenerOf returns the PID of the process that serves a socket.
func (p plane) listenerOf(socket string) int {
	connection, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	p.must(err)
	file, err := connection.File()
	p.must(err)
	credentials, err := unix.GetsockoptUcred(int(file.Fd()), unix.SOL_SOCKET, unix.SO_PEERCRED)
	p.must(errors.Join(err, file.Close(), connection.Close()))
	return int(credentials.Pid)
}

// startPlugin puts the kubelet's root on the disk and the CDI directory in memory, as they are on a node.
func (p plane) startPlugin(node, kubeconfig, command, socket string) *draPlugin {
	ctx, root := p.b.Context(), p.tempDir("/var/tmp")
	p.must(errors.Join(p.addNode(node), os.Mkdir(root+"/plugins_registry", 0o700)))
	started := p.start([]string{"NODE_NAME=" + node, "KUBECONFIG=" + kubeconfig, "KUBELET_ROOT=" + root, "CDI_ROOT=" + p.tempDir("/dev/shm")}, "sh", "-c", command)
	registry, _ := p.dial(root + "/plugins_registry/*.sock")
	p.must(errorOf(registerapi.NewRegistrationClient(registry).NotifyRegistrationStatus(ctx, &registerapi.RegistrationStatus{PluginRegistered: true}, grpc.WaitForReady(true))))
	connection, socket := p.dial(cmp.Or(socket, root+"/plugins/*/dra*.sock"))
	started.pid = p.listenerOf(socket)

	plugin := &draPlugin{process: started, DRAPluginClient: drapb.NewDRAPluginClient(connection), node: node}
	p.await("the devices of "+node, func() bool {
		list, err := p.Core.ResourceV1().ResourceSlices().List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
		p.must(err)
		for _, slice := range list.Items {
			for _, device := range slice.Spec.Devices {
				if !ptr.Deref(device.AllowMultipleAllocations, false) && !names.IsAdminOffer(device.Name) {
					plugin.whole = append(plugin.whole, resourceapi.DeviceRequestAllocationResult{Driver: slice.Spec.Driver, Pool: slice.Spec.Pool.Name, Device: device.Name})
				}
			}
		}
		return len(plugin.whole) > 0
	})
	return plugin
}

// startOurs runs on a copy of the simulator's files, as a peer would on a fake tree: FUSE is far slower than sysfs.
func (p plane) startOurs() *draPlugin {
	mount, dir := p.tempDir(""), p.tempDir("")
	simulator := p.start(nil, binDir+"/gpu-sim", "serve", "--dir", mount, "--gpus", eightGPUs)
	p.await("the simulator", func() bool { return errorOf(os.Stat(mount+"/root/sys/bus")) == nil })
	// It complains of the attributes that can only be written.
	_ = exec.Command("cp", "-a", mount+"/root", dir).Run()
	simulator.stop()
	return p.startPlugin("ours", p.kubeconfigOf("kubelet-plugin", "ours"), fmt.Sprintf(`exec %[1]s/kubelet-plugin --namespace %[2]s --probe-address= `+
		`--kubelet-root "$KUBELET_ROOT" --cdi-root "$CDI_ROOT" --hook-program %[1]s/cdi-hook --usage-interval 15s `+
		`--sysfs-root %[3]s/sys --devfs-root %[3]s/dev --procfs-root %[3]s/proc`, binDir, driverNamespace, dir+"/root"), "")
}

func referenceTo(claim *resourceapi.ResourceClaim) []*drapb.Claim {
	return []*drapb.Claim{{Namespace: claim.Namespace, Name: claim.Name, Uid: string(claim.UID)}}
}

// addWithPod does what Kubernetes does for a pod with a template, up to its binding.
func (d *draPlugin) addWithPod(result resourceapi.DeviceRequestAllocationResult) (*resourceapi.ResourceClaim, error) {
	ctx, pods := d.b.Context(), d.Core.CoreV1().Pods(tenant)
	pod, err := pods.Create(ctx, podWith(corev1.PodResourceClaim{Name: "gpu", ResourceClaimTemplateName: new("template")}), metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	claim, err := d.addAllocated(result, pod)
	if err != nil {
		return nil, err
	}
	pod.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: "gpu", ResourceClaimName: &claim.Name}}
	return claim, errors.Join(errorOf(pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})),
		pods.Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: d.node}}, metav1.CreateOptions{}))
}

// hold allocates devices, lets the plugin come to rest, and prepares them one right after the other.
func (d *draPlugin) hold(ctx context.Context, results []resourceapi.DeviceRequestAllocationResult) (took samples, release func()) {
	claims := make([]*resourceapi.ResourceClaim, len(results))
	d.inParallel(0, len(results), func(i int) (err error) { claims[i], err = d.addWithPod(results[i]); return err })
	d.awaitRest()
	for _, claim := range claims {
		began := time.Now()
		response, err := d.NodePrepareResources(ctx, &drapb.NodePrepareResourcesRequest{Claims: referenceTo(claim)})
		took = append(took, time.Since(began))
		if d.must(err); len(response.GetClaims()[string(claim.UID)].GetDevices()) != 1 {
			d.b.Fatalf("%s answers Prepare with %v", d.node, response)
		}
	}
	d.awaitRest()
	return took, func() {
		for _, claim := range claims {
			d.must(errorOf(d.NodeUnprepareResources(ctx, &drapb.NodeUnprepareResourcesRequest{Claims: referenceTo(claim)})))
			d.must(d.Core.CoreV1().Pods(tenant).Delete(ctx, claim.OwnerReferences[0].Name, *metav1.NewDeleteOptions(0)))
			d.must(d.claims().Delete(ctx, claim.Name, metav1.DeleteOptions{}))
		}
		d.awaitRest()
	}
}

// writes counts what the API server has been asked to change of the objects that a plugin writes.
func (p plane) writes() float64 {
	return p.sumOf("/metrics", `apiserver_request_total\{.*resource="(?:gpuallocationstates|resourceslices|events)".*verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*\}`)
}

// timeDisk replaces a file of a checkpoint's size durably, as each claim needs once.
func (p plane) timeDisk(file string, times int) (took samples) {
	for range times {
		began := time.Now()
		p.must(atomicfile.Write(atomicfile.OS{}, file, make([]byte, 12<<10), 0o600))
		took = append(took, time.Since(began))
	}
	return took
}

func BenchmarkPlugin(b *testing.B) {
	p := startPlane(b)
	p.startController()
	ours := p.startOurs()
	least := p.startLeast(ours)
	plugins, peer := []*draPlugin{ours, least}, (*draPlugin)(nil)
	if command := os.Getenv("PEER"); command != "" {
		peer = p.startPlugin("peer", p.kubeconfigOf("kubelet-plugin", "peer"), command, os.Getenv("PEER_SOCKET"))
		plugins = append(plugins, peer)
	}

	<-time.After(5 * time.Second)
	atStart := p.writes()
	<-time.After(idleTime)
	memory, _ := ours.memoryMiB()
	peerMemory := math.NaN()
	if peer != nil {
		peerMemory, _ = peer.memoryMiB()
	}
	report("Plugin memory, idle", "MiB", memory, peerMemory, atMost(1))
	report("API writes so far, after and before the idle time", "", p.writes(), atStart, atMost(1))

	took := map[*draPlugin]samples{}
	var disk samples
	file := filepath.Join(p.tempDir("/var/tmp"), "file")
	for range prepareRounds {
		disk = append(disk, p.timeDisk(file, len(ours.whole))...)
		for _, plugin := range plugins {
			round, release := plugin.hold(b.Context(), plugin.whole)
			took[plugin] = append(took[plugin], round...)
			release()
		}
	}
	report("Prepare, median", "ms", took[ours].median(), took[peer].median(), atMost(1))
	report("  against one durable write of a file", "ms", took[ours].median(), disk.median(), target{})
	report("  the least durable plugin, against the peer", "ms", took[least].median(), took[peer].median(), target{})
	report("Prepare, p99", "ms", took[ours].percentile(99), took[peer].percentile(99), target{})
	report("  against one durable write of a file", "ms", took[ours].percentile(99), disk.percentile(99), target{})
	measureCrowding(ours)
}

// measureCrowding takes the plugin's CPU time for a claim's whole life.
func measureCrowding(ours *draPlugin) {
	const probes = 10
	var gpus []string
	ours.awaitState(ours.node, "its GPUs", func(state v1alpha2.GpuAllocationStateSpec) bool {
		gpus = nil
		for uid := range state.AllocatableDevices {
			gpus = append(gpus, uid)
		}
		return len(gpus) > 0
	})
	shares := func(count int) (results []resourceapi.DeviceRequestAllocationResult) {
		for i := range count {
			results = append(results, shareOf(ours.node, gpus[i%len(gpus)]))
		}
		return results
	}
	perClaim := func(others int) float64 {
		_, releaseOthers := ours.hold(ours.b.Context(), shares(others))
		defer releaseOthers()
		var cpu samples
		for range probes {
			before := ours.cpu()
			_, release := ours.hold(ours.b.Context(), shares(1))
			release()
			cpu = append(cpu, ours.cpu()-before)
		}
		return cpu.median()
	}
	report("Plugin CPU per claim, 100 against 10 claims on the node", "ms", perClaim(100), perClaim(10), atMost(1.5))
}
