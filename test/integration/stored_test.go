//go:build integration

package integration

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
	"github.com/intelgpudra/intel-gpu-dra/pkg/apis/gpu/v1alpha2"
	"github.com/intelgpudra/intel-gpu-dra/pkg/generated/clientset/versioned/scheme"
)

// content is an object without its metadata.
func content(t *testing.T, manifest []byte) (fields map[string]any) {
	t.Helper()
	assert.NoError(t, yaml.Unmarshal(manifest, &fields))
	delete(fields, "metadata")
	return fields
}

func TestStoredObjectsAreReadBackWhole(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("testdata/stored/*.yaml")
	assert.NoError(t, errors.Join(err, unless(len(files) > 0, "there are no fixtures")))
	used, here := map[string]bool{}, gpuAPI+"/namespaces/"+newTenant(t).namespace
	paths := map[any]string{
		"GpuClassParameters": gpuAPI + "/gpuclassparameters", "GpuClaimParameters": here + "/gpuclaimparameters", "GpuAllocationState": here + "/gpuallocationstates",
		"GpuQuota": here + "/gpuquotas", "GpuReport": here + "/gpureports", "ClusterGpuReport": gpuAPI + "/clustergpureports",
		// Beside the parameters, the controller makes one of that name.
		"GpuGate": gpuAPI + "/namespaces/" + newTenant(t).namespace + "/gpugates",
	}
	for _, file := range files {
		manifests, err := os.ReadFile(file)
		assert.NoError(t, err)
		for manifest := range strings.SplitSeq(string(manifests), "\n---\n") {
			name, want := uniqueName("stored"), content(t, []byte(manifest))
			path := paths[want["kind"]]
			if want["kind"] == "GpuGate" {
				name = v1alpha2.GpuGateName
			}
			reply, err := post(shared.Clients, path, manifest+"\nmetadata: {name: "+name+"}").Do(t.Context()).Raw()
			assert.NoError(t, err)
			// The controller writes this status too, so ours is only tried.
			if _, isSubresource := want["status"].(map[string]any); isSubresource {
				reply, err = shared.Core.Discovery().RESTClient().Patch(types.JSONPatchType).AbsPath(path, name, "status").
					Body(kube.Patch{}.Set("/status", want["status"]).Bytes()).Param("dryRun", metav1.DryRunAll).
					SetHeader("Accept", "application/json").Do(t.Context()).Raw()
				assert.NoError(t, err)
			}
			object, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), reply)
			assert.NoError(t, err)
			written, err := json.Marshal(object.DeepCopyObject())
			assert.NoError(t, errors.Join(err, differs(want, content(t, written))))
			noteFields(reflect.ValueOf(object), used)
		}
	}
	for field, isUsed := range used {
		if !isUsed {
			t.Errorf("no fixture uses %s", field)
		}
	}
}

// noteFields records, for each field of our types within a value, whether it is ever set.
func noteFields(value reflect.Value, used map[string]bool) {
	switch value = reflect.Indirect(value); value.Kind() {
	case reflect.Slice, reflect.Map:
		for _, element := range value.Seq2() {
			noteFields(element, used)
		}
	case reflect.Struct:
		if value.Type().PkgPath() == reflect.TypeFor[v1alpha2.Offer]().PkgPath() {
			for field, inner := range value.Fields() {
				name := value.Type().Name() + "." + field.Name
				used[name] = used[name] || !inner.IsZero()
				noteFields(inner, used)
			}
		}
	default:
	}
}
