//go:build integration

package integration

import (
	"context"
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

const (
	slicesPath  = "/apis/resource.k8s.io/v1/resourceslices"
	classesPath = "/apis/resource.k8s.io/v1/deviceclasses"
)

// post submits YAML, which can say what the Go types cannot: an explicit 0, or an unknown field.
func post(clients kube.Clients, path, manifest string) *rest.Request {
	return clients.Core.Discovery().RESTClient().Post().AbsPath(path).Param("fieldValidation", "Strict").
		SetHeader("Content-Type", "application/yaml").SetHeader("Accept", "application/json").Body([]byte(manifest))
}

func dryRun(ctx context.Context, clients kube.Clients, path, manifest string) error {
	return post(clients, path, manifest).Param("dryRun", metav1.DryRunAll).Do(ctx).Error()
}

func gpuObject(kind, name, body string) string {
	return fmt.Sprintf("apiVersion: gpu.resource.intel.com/v1alpha2\nkind: %s\nmetadata: {name: %s}\n%s", kind, name, body)
}

func resourceObject(kind, name, spec string) string {
	return fmt.Sprintf("apiVersion: resource.k8s.io/v1\nkind: %s\nmetadata: {name: %s}\nspec: %s", kind, name, spec)
}

func sliceObject(driver, node, pool string) string {
	return resourceObject("ResourceSlice", "slice",
		fmt.Sprintf("{driver: %s, nodeName: %s, pool: {name: %s, generation: 1, resourceSliceCount: 1}}", driver, node, pool))
}

// claimSpec has one request, with these fields.
func claimSpec(exactly string) string {
	return "{devices: {requests: [{name: gpu, exactly: {" + exactly + "}}]}}"
}

// awaitWarning checks that a manifest is accepted with a warning that has the text, or with none if that is empty.
func awaitWarning(t *testing.T, path, manifest, text string) {
	t.Helper()
	eventually(t, func() error {
		result := post(shared.Clients, path, manifest).Param("dryRun", metav1.DryRunAll).Do(t.Context())
		assert.NoError(t, result.Error())
		var warnings error
		for _, warning := range result.Warnings() {
			warnings = errors.Join(warnings, errors.New(warning.Text))
		}
		return refusedWith(text, warnings)
	})
}
