//go:build e2e

package framework

import (
	"encoding/json"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// Apply applies a manifest with kubectl, and returns its pods. Objects that name no namespace go
// into the test's. All are deleted when the test ends.
func (f *Framework) Apply(file string) []*Pod {
	f.t.Helper()
	// The --namespace flag would refuse objects that name another.
	config, err := clientcmd.LoadFromFile(f.kubeconfig)
	f.Must(err)
	f.Must(clientcmd.ResolveLocalPaths(config))
	config.Contexts[config.CurrentContext].Namespace = f.Namespace
	kubeconfig := filepath.Join(f.t.TempDir(), "kubeconfig")
	f.Must(clientcmd.WriteToFile(*config, kubeconfig))

	f.t.Cleanup(func() {
		_, err := f.run("", "kubectl", "--kubeconfig", kubeconfig, "delete", "--ignore-not-found", "-f", file)
		f.Must(err)
	})
	out, err := f.run("", "kubectl", "--kubeconfig", kubeconfig, "apply", "-f", file, "-o", "json")
	f.Must(err)
	var applied struct {
		metav1.PartialObjectMetadata
		Items []metav1.PartialObjectMetadata
	}
	f.Must(json.Unmarshal([]byte(out), &applied))

	var pods []*Pod
	for _, object := range append(applied.Items, applied.PartialObjectMetadata) {
		if object.Kind == "Pod" {
			pods = append(pods, &Pod{f: f, Namespace: object.Namespace, Name: object.Name})
		}
	}
	return pods
}

// HoldDevices makes an idle container, or one from a manifest, keep its devices open.
func (p *Pod) HoldDevices(container string) {
	p.f.t.Helper()
	_, err := p.Exec(container, holdDevices)
	p.f.Must(err)
}
