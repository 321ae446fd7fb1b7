package kube

import "encoding/json"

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
