package main

import (
	"runtime/debug"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestBOMListsALibraryOnceAndUnderThoseThatLinkIt(t *testing.T) {
	const stdlib, old = "pkg:golang/stdlib@1.26.1", "pkg:golang/example.com/old@v2.0.0%2Bincompatible"
	b := newBOM("1.2.3", []program{
		{path: "a/big", os: "linux", arch: "arm64", goVersion: "go1.26.1", modules: []*debug.Module{{Path: "example.com/old", Version: "v2.0.0+incompatible"}}},
		{path: "b/small.exe", os: "windows", arch: "amd64", goVersion: "go1.26.1"},
	})

	var refs []string
	for _, c := range b.Components {
		refs = append(refs, c.Ref)
	}
	if diff := cmp.Diff([]string{"linux/arm64/big", "windows/amd64/small.exe", old, stdlib}, refs); diff != "" {
		t.Errorf("components (-want +got):\n%s", diff)
	}
	want := []dependency{
		{"linux/arm64/big", []string{stdlib, old}},
		{"windows/amd64/small.exe", []string{stdlib}},
		{"pkg:golang/" + module + "@v1.2.3", []string{"linux/arm64/big", "windows/amd64/small.exe"}},
	}
	if diff := cmp.Diff(want, b.Dependencies); diff != "" {
		t.Errorf("dependencies (-want +got):\n%s", diff)
	}
}
