package main

import (
	"fmt"
	"os"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// pack returns an OCI archive of the image whose files are under root.
func pack(reference, root string, config v1.Config) ([]byte, error) {
	tag, err := name.NewTag(reference)
	if err != nil {
		return nil, fmt.Errorf("parse image name %q: %w", reference, err)
	}
	image, err := buildImage(root, config)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "oci-layout-")
	if err != nil {
		return nil, fmt.Errorf("create layout directory: %w", err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{
		Annotations: map[string]string{
			"io.containerd.image.name":          reference,
			"org.opencontainers.image.ref.name": tag.TagStr(),
		},
	}})
	if _, err := layout.Write(dir, index); err != nil {
		return nil, fmt.Errorf("write layout: %w", err)
	}
	return tarDirectory(dir)
}

func buildImage(root string, config v1.Config) (v1.Image, error) {
	files, err := tarDirectory(root)
	if err != nil {
		return nil, err
	}
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.ConfigFile(image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		Created:      v1.Time{Time: epoch()},
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       config,
	})
	if err != nil {
		return nil, fmt.Errorf("set image configuration: %w", err)
	}
	// Compressing would take longer than everything else, for an archive that is unpacked at once.
	image, err = mutate.AppendLayers(image, static.NewLayer(files, types.OCIUncompressedLayer))
	if err != nil {
		return nil, fmt.Errorf("add layer: %w", err)
	}
	return image, nil
}
