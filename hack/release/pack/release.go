package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/hack/internal/archive"
)

const (
	project = "intel-gpu-dra"
	module  = "github.com/intelgpudra/" + project
)

type release struct {
	version, url              string
	image, kubectlGPU, output string
}

func (r release) write() error {
	inImage, err := readPrograms(r.image, "*/usr/local/bin/*")
	if err != nil {
		return err
	}
	plugins, err := readPrograms(r.kubectlGPU, "*/*/kubectl-gpu*")
	if err != nil {
		return err
	}
	if err := r.writeKrewPlugin(plugins); err != nil {
		return err
	}
	sbom, err := json.MarshalIndent(newBOM(r.version, append(inImage, plugins...)), "", "  ")
	if err != nil {
		return fmt.Errorf("encode SBOM: %w", err)
	}
	return r.writeFile(project+"-"+r.version+".cdx.json", append(sbom, '\n'))
}

func (r release) writeKrewPlugin(plugins []program) error {
	var downloads []download
	for _, plugin := range plugins {
		pack, extension := archive.TarGzip, "tar.gz"
		if plugin.os == "windows" {
			pack, extension = archive.Zip, "zip"
		}
		content, err := pack(filepath.Dir(plugin.path))
		if err != nil {
			return err
		}
		name := fmt.Sprintf("kubectl-gpu-%s-%s-%s.%s", r.version, plugin.os, plugin.arch, extension)
		if err := r.writeFile(name, content); err != nil {
			return err
		}
		downloads = append(downloads, download{program: plugin, url: r.url + "/" + name, sha256: checksum(content)})
	}
	manifest, err := yaml.Marshal(newKrewPlugin(r.version, downloads))
	if err != nil {
		return fmt.Errorf("encode Krew manifest: %w", err)
	}
	// Krew wants the file named after the plugin.
	return r.writeFile(pluginName+".yaml", manifest)
}

func (r release) writeFile(name string, content []byte) error {
	return os.WriteFile(filepath.Join(r.output, name), content, 0o644)
}
