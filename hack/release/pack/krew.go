package main

import "path/filepath"

const pluginName = "gpu"

// download is the archive that holds a program.
type download struct {
	program     program
	url, sha256 string
}

type krewPlugin struct {
	APIVersion string       `json:"apiVersion"`
	Kind       string       `json:"kind"`
	Metadata   krewMetadata `json:"metadata"`
	Spec       krewSpec     `json:"spec"`
}

type krewMetadata struct {
	Name string `json:"name"`
}

type krewSpec struct {
	Version          string         `json:"version"`
	Homepage         string         `json:"homepage"`
	ShortDescription string         `json:"shortDescription"`
	Description      string         `json:"description"`
	Caveats          string         `json:"caveats"`
	Platforms        []krewPlatform `json:"platforms"`
}

// krewPlatform lists no files, so Krew installs the whole archive.
type krewPlatform struct {
	Selector krewSelector `json:"selector"`
	URI      string       `json:"uri"`
	SHA256   string       `json:"sha256"`
	Bin      string       `json:"bin"`
}

type krewSelector struct {
	MatchLabels map[string]string `json:"matchLabels"`
}

func newKrewPlugin(version string, downloads []download) krewPlugin {
	spec := krewSpec{
		Version:          "v" + version,
		Homepage:         "https://" + module,
		ShortDescription: "Show and manage a cluster's Intel GPUs",
		Description:      "Shows who holds each Intel GPU, says why a pod waits for one, and drains\nor taints a GPU. The cluster must run the " + project + " driver.\n",
		Caveats:          "For completion on Linux and macOS, copy kubectl_complete-gpu from\n~/.krew/store/gpu/v" + version + " to a directory on PATH.\n",
	}
	for _, d := range downloads {
		spec.Platforms = append(spec.Platforms, krewPlatform{
			Selector: krewSelector{MatchLabels: map[string]string{"os": d.program.os, "arch": d.program.arch}},
			URI:      d.url,
			SHA256:   d.sha256,
			Bin:      filepath.Base(d.program.path),
		})
	}
	return krewPlugin{APIVersion: "krew.googlecontainertools.github.com/v1alpha2", Kind: "Plugin", Metadata: krewMetadata{Name: pluginName}, Spec: spec}
}
