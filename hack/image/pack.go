package main

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/intelgpudra/intel-gpu-dra/hack/internal/archive"
)

// recipe is what the images of all architectures have in common.
type recipe struct {
	config   v1.Config
	compress bool
}

// pack returns an OCI archive of one index, with an image for each architecture in roots.
func pack(reference string, roots map[string]string, r recipe) ([]byte, error) {
	tag, err := name.NewTag(reference)
	if err != nil {
		return nil, fmt.Errorf("parse image name %q: %w", reference, err)
	}
	var images v1.ImageIndex = empty.Index
	for _, arch := range slices.Sorted(maps.Keys(roots)) {
		platform := v1.Platform{OS: "linux", Architecture: arch}
		image, err := r.image(platform, roots[arch])
		if err != nil {
			return nil, err
		}
		images = mutate.AppendManifests(images, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	dir, err := os.MkdirTemp("", "oci-layout-")
	if err != nil {
		return nil, fmt.Errorf("create layout directory: %w", err)
	}
	defer func() { _ = os.RemoveAll(dir) }()

	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: images, Descriptor: v1.Descriptor{
		Annotations: map[string]string{
			"io.containerd.image.name":          reference,
			"org.opencontainers.image.ref.name": tag.TagStr(),
		},
	}})
	if _, err := layout.Write(dir, index); err != nil {
		return nil, fmt.Errorf("write layout: %w", err)
	}
	return archive.Tar(dir)
}

func (r recipe) image(platform v1.Platform, root string) (v1.Image, error) {
	layer, err := r.layer(root)
	if err != nil {
		return nil, err
	}
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.ConfigFile(image, &v1.ConfigFile{
		OS:           platform.OS,
		Architecture: platform.Architecture,
		Created:      v1.Time{Time: archive.Epoch()},
		RootFS:       v1.RootFS{Type: "layers"},
		Config:       r.config,
	})
	if err != nil {
		return nil, fmt.Errorf("set image configuration: %w", err)
	}
	image, err = mutate.AppendLayers(image, layer)
	if err != nil {
		return nil, fmt.Errorf("add layer: %w", err)
	}
	return image, nil
}

func (r recipe) layer(root string) (v1.Layer, error) {
	files, err := archive.Tar(root)
	if err != nil {
		return nil, err
	}
	if !r.compress {
		return static.NewLayer(files, types.OCIUncompressedLayer), nil
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
