//go:build e2e

package release

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

// programs maps OS/ARCH/NAME to a file that has been unpacked from the release.
type programs map[string]string

// checkFiles checks that a release is whole for those platforms, and that its files agree.
func checkFiles(release shell, url string, platforms ...string) {
	t := release.t
	t.Helper()
	if verified, files := strings.Count(release.run("sha256sum", "--check", "SHA256SUMS"), ": OK"), len(strings.Fields(release.run("ls"))); verified != files-1 {
		t.Errorf("SHA256SUMS covers %d of the %d other files", verified, files-1)
	}
	checkManifests(release)

	found := unpackImage(release)
	maps.Copy(found, unpackKrewPlugin(release, url))
	var want []string
	for _, platform := range platforms {
		names := []string{"kubectl-gpu"}
		switch filepath.Dir(platform) {
		case "linux":
			names = append(names, "cdi-hook", "controller", "gpu-sim", "kubelet-plugin")
		case "windows":
			names = []string{"kubectl-gpu.exe"}
		}
		for _, name := range names {
			want = append(want, platform+"/"+name)
		}
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(maps.Keys(found))); diff != "" {
		t.Fatalf("programs (-want +got):\n%s", diff)
	}
	checkSBOM(release, found)
	for _, name := range []string{"controller", "kubectl-gpu", "kubelet-plugin"} {
		release.expect("version "+version, found[hostPlatform+"/"+name], "--version")
	}
}

func checkManifests(release shell) {
	release.t.Helper()
	unwanted := regexp.MustCompile(`(?m)helm\.sh/|managed-by: "?Helm|^kind: (Job|Pod)$|^ +token: `)
	for _, name := range []string{prefix + ".yaml", prefix + "-simulated.yaml", prefix + "-kubernetes-1.34.yaml"} {
		if match := unwanted.Find(release.read(name)); match != nil {
			release.t.Errorf("%s has %q", name, match)
		}
		release.expect("kind: Namespace", "grep", "--max-count=1", "^kind:", name)
	}
}

func unpackImage(release shell) programs {
	t := release.t
	t.Helper()
	dir := t.TempDir()
	release.run("tar", "-xf", prefix+"-image.tar", "-C", dir)
	outer, err := layout.ImageIndexFromPath(dir)
	assert.NoError(t, err)
	named, err := outer.IndexManifest()
	assert.NoError(t, err)
	index, err := outer.ImageIndex(named.Manifests[0].Digest)
	assert.NoError(t, err)
	images, err := index.IndexManifest()
	assert.NoError(t, err)

	found := programs{}
	for _, descriptor := range images.Manifests {
		image, err := index.Image(descriptor.Digest)
		assert.NoError(t, err)
		files, err := io.ReadAll(mutate.Extract(image))
		assert.NoError(t, err)
		root := release.in(t.TempDir())
		assert.NoError(t, os.WriteFile(root.path("files.tar"), files, 0o644))
		root.run("tar", "-xf", "files.tar")
		root.expect("Apache License", "cat", "LICENSE")
		for name := range strings.FieldsSeq(root.run("ls", "usr/local/bin")) {
			found[descriptor.Platform.String()+"/"+name] = root.path("usr/local/bin", name)
		}
	}
	return found
}

// unpackKrewPlugin follows the manifest to each archive, as Krew would.
func unpackKrewPlugin(release shell, url string) programs {
	t := release.t
	t.Helper()
	var plugin struct {
		Spec struct {
			Platforms []struct {
				Selector         struct{ MatchLabels struct{ OS, Arch string } }
				URI, SHA256, Bin string
			}
		}
	}
	assert.NoError(t, yaml.Unmarshal(release.read("gpu.yaml"), &plugin))

	found := programs{}
	for _, platform := range plugin.Spec.Platforms {
		archive, labels := strings.TrimPrefix(platform.URI, url+"/"), platform.Selector.MatchLabels
		release.expect(platform.SHA256+"  "+archive, "sha256sum", archive)
		unpacked := release.in(t.TempDir())
		if labels.OS == "windows" {
			unpacked.run("busybox", "unzip", release.path(archive))
		} else {
			unpacked.run("tar", "-xf", release.path(archive))
			unpacked.run("test", "-x", "kubectl_complete-gpu")
		}
		unpacked.expect("Apache License", "cat", "LICENSE")
		found[labels.OS+"/"+labels.Arch+"/"+platform.Bin] = unpacked.path(platform.Bin)
	}
	return found
}

// checkSBOM checks that each program is for the platform that it is shipped for, and listed with its modules.
func checkSBOM(release shell, found programs) {
	t := release.t
	t.Helper()
	var sbom struct {
		Components []struct {
			Name, Version string
			Hashes        []struct{ Content string }
		}
	}
	assert.NoError(t, yaml.Unmarshal(release.read(prefix+".cdx.json"), &sbom))
	listed := map[string]bool{}
	for _, component := range sbom.Components {
		listed[component.Name+"@"+component.Version] = true
		for _, hash := range component.Hashes {
			listed[component.Name+"#"+hash.Content] = true
		}
	}

	for name, path := range found {
		content, err := os.ReadFile(path)
		assert.NoError(t, err)
		if !listed[fmt.Sprintf("%s#%x", name, sha256.Sum256(content))] {
			t.Errorf("the SBOM lacks the checksum of %s", name)
		}
		info, err := buildinfo.ReadFile(path)
		assert.NoError(t, err)
		platform := strings.Split(name, "/")
		for _, setting := range []debug.BuildSetting{{Key: "GOOS", Value: platform[0]}, {Key: "GOARCH", Value: platform[1]}} {
			if !slices.Contains(info.Settings, setting) {
				t.Errorf("%s was not built with %v", name, setting)
			}
		}
		for _, m := range info.Deps {
			if !listed[m.Path+"@"+m.Version] {
				t.Errorf("the SBOM lacks %s %s, which is in %s", m.Path, m.Version, name)
			}
		}
	}
}
