package kube_test

import (
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/program/kube"
)

func TestPatchKeepsEmptyValuesAndNamesTheVersion(t *testing.T) {
	got := kube.Patch{}.Set("/spec/claims", map[string]int{}).IfVersion("7").Bytes()
	want := `[{"op":"add","path":"/spec/claims","value":{}},{"op":"add","path":"/metadata/resourceVersion","value":"7"}]`
	if string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
