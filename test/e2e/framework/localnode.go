//go:build e2e

package framework

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// LocalNode is the local cluster's node, as its root user sees it.
type LocalNode struct{ f *Framework }

// LocalNode returns the node.
func (f *Framework) LocalNode() LocalNode { return LocalNode{f} }

func (c *Cluster) onNode(command ...string) (string, error) {
	if !c.local {
		return "", errNotLocal
	}
	return c.run("", filepath.Join(c.Root, "hack", "cluster", "enter.sh"), command...)
}

// cdiFiles leaves out the hidden spare of the checkpoint, which stays while VFs linger.
func (c *Cluster) cdiFiles() ([]string, error) {
	out, err := c.onNode("ls", "/var/run/cdi")
	return strings.Fields(out), err
}

// checkCDIFiles confirms that prepared claims have files where leftovers are looked for.
func (c *Cluster) checkCDIFiles(claimUIDs []string) error {
	files, err := c.cdiFiles()
	if err != nil {
		return err
	}
	for _, uid := range claimUIDs {
		if !slices.ContainsFunc(files, func(file string) bool { return strings.Contains(file, uid) }) {
			return fmt.Errorf("claim %s has no CDI file among %v", uid, files)
		}
	}
	return nil
}

// Kill ends a pod's first container with SIGKILL, behind the kubelet's back.
func (n LocalNode) Kill(pod *corev1.Pod) {
	n.f.t.Helper()
	id := strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
	_, err := n.f.onNode("ctr", "-n", "k8s.io", "tasks", "kill", "--signal", "SIGKILL", id)
	n.f.Must(err)
}
