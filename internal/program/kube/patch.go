package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
)

// Patch is a JSON patch. With one, a writer replaces the fields that are its own and no others.
type Patch []operation

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// Set adds or replaces a field.
func (p Patch) Set(path string, value any) Patch {
	return append(p, operation{Op: "add", Path: path, Value: value})
}

// IfVersion makes the patch fail with a conflict unless the object has this resourceVersion.
func (p Patch) IfVersion(resourceVersion string) Patch {
	return p.Set("/metadata/resourceVersion", resourceVersion)
}

// Bytes encodes the patch. The values are API types, which always encode.
func (p Patch) Bytes() []byte {
	data, _ := json.Marshal(p)
	return data
}

// SetIfChanged is Set, unless the field has that value already.
func SetIfChanged[T any](p Patch, path string, have, want T) Patch {
	// The second comparison takes empty for nil, and is much slower.
	if reflect.DeepEqual(have, want) || equality.Semantic.DeepEqual(have, want) {
		return p
	}
	return p.Set(path, want)
}

// PatchState patches a GpuAllocationState. It asks for a short answer, since a watch brings the object.
func (c Clients) PatchState(ctx context.Context, namespace, node string, patch Patch) error {
	err := c.GPU.GpuV1alpha2().RESTClient().Patch(types.JSONPatchType).Namespace(namespace).Resource("gpuallocationstates").Name(node).
		SetHeader("Accept", "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json").Body(patch.Bytes()).Do(ctx).Error()
	if err != nil {
		return fmt.Errorf("patch GpuAllocationState: %w", err)
	}
	return nil
}
