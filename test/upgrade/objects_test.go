//go:build e2e

package upgrade

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	strictjson "sigs.k8s.io/json"

	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/test/e2e/framework"
)

// object is JSON of which no field is dropped, whatever today's types know.
type object = map[string]any

// watchObjects returns a check that the driver's objects have all that they had at the call. It fails at once
// if today's types lack one of their fields.
func watchObjects(f *framework.Framework) func() error {
	before := map[string]map[string]object{}
	for resource, list := range map[string]any{
		"gpuclaimparameters":  &v1alpha2.GpuClaimParametersList{},
		"gpuclassparameters":  &v1alpha2.GpuClassParametersList{},
		"gpuquotas":           &v1alpha2.GpuQuotaList{},
		"gpuallocationstates": &v1alpha2.GpuAllocationStateList{},
	} {
		data := listJSON(f, resource)
		unknownFields, err := strictjson.UnmarshalStrict(data, list)
		f.Must(errors.Join(append(unknownFields, err)...))
		before[resource] = byUID(f, data)
		if len(before[resource]) == 0 {
			f.Must(errors.New("there are no " + resource))
		}
	}
	return func() (err error) {
		for resource, objects := range before {
			now := byUID(f, listJSON(f, resource))
			for uid, was := range objects {
				err = errors.Join(err, checkContains(resource, was, now[uid]))
			}
		}
		return err
	}
}

func listJSON(f *framework.Framework, resource string) []byte {
	data, err := f.GPU.GpuV1alpha2().RESTClient().Get().Resource(resource).DoRaw(f.Ctx)
	f.Must(err)
	return data
}

func byUID(f *framework.Framework, data []byte) map[string]object {
	var list struct{ Items []object }
	f.Must(json.Unmarshal(data, &list))
	objects := map[string]object{}
	for _, item := range list.Items {
		metadata, _ := item["metadata"].(object)
		objects[fmt.Sprint(metadata["uid"])] = item
	}
	return objects
}

// mayChange names, by the end of their path, the fields whose value is not the upgrade's to keep.
var mayChange = []string{
	".metadata.resourceVersion", ".metadata.generation", ".metadata.managedFields",
	// The programs work these out anew, and CHANGELOG.md says what differs.
	".statusMessage", ".conditions.message", ".conditions.lastTransitionTime", ".spec.findings", ".spec.deviceUses", ".offers",
	".status.admitted",
}

// checkContains returns nil if got has every field of want, with the same value. It may have more.
func checkContains(path string, want, got any) (err error) {
	for _, suffix := range mayChange {
		if strings.HasSuffix(path, suffix) {
			return nil
		}
	}
	switch want := want.(type) {
	case object:
		if got, isObject := got.(object); isObject {
			for name, value := range want {
				err = errors.Join(err, checkContains(path+"."+name, value, got[name]))
			}
			return err
		}
	case []any:
		got, _ := got.([]any)
		if len(got) == len(want) {
			for i := range want {
				err = errors.Join(err, checkContains(path, want[i], got[i]))
			}
			return err
		}
	}
	if !reflect.DeepEqual(want, got) {
		return fmt.Errorf("%s was %v, and is %v", path, want, got)
	}
	return nil
}
