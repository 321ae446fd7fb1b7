package main

import (
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// bom is a CycloneDX document. It has no time and no serial number, which would differ between builds.
type bom struct {
	Format       string       `json:"bomFormat"`
	SpecVersion  string       `json:"specVersion"`
	Version      int          `json:"version"`
	Metadata     bomMetadata  `json:"metadata"`
	Components   []component  `json:"components"`
	Dependencies []dependency `json:"dependencies"`
}

type bomMetadata struct {
	Component component `json:"component"`
}

type component struct {
	Ref     string `json:"bom-ref"`
	Type    string `json:"type"`
	Name    string `json:"name"`
	Version string `json:"version"`
	PURL    string `json:"purl,omitempty"`
	Hashes  []hash `json:"hashes,omitempty"`
}

type hash struct {
	Algorithm string `json:"alg"`
	Content   string `json:"content"`
}

type dependency struct {
	Ref       string   `json:"ref"`
	DependsOn []string `json:"dependsOn"`
}

// newBOM lists each program with the modules that were linked into it, which are fewer than go.mod's.
func newBOM(version string, programs []program) bom {
	root := goModule("application", module, "v"+version)
	b := bom{Format: "CycloneDX", SpecVersion: "1.6", Version: 1, Metadata: bomMetadata{Component: root}}
	whole := dependency{Ref: root.Ref}
	libraries := map[string]component{}
	for _, p := range programs {
		name := path.Join(p.os, p.arch, filepath.Base(p.path))
		b.Components = append(b.Components, component{
			Ref: name, Type: "application", Name: name, Version: version, Hashes: []hash{{"SHA-256", p.sha256}},
		})
		needs := dependency{Ref: name}
		for _, library := range linkedInto(p) {
			libraries[library.Ref] = library
			needs.DependsOn = append(needs.DependsOn, library.Ref)
		}
		b.Dependencies = append(b.Dependencies, needs)
		whole.DependsOn = append(whole.DependsOn, name)
	}
	b.Dependencies = append(b.Dependencies, whole)
	for _, ref := range slices.Sorted(maps.Keys(libraries)) {
		b.Components = append(b.Components, libraries[ref])
	}
	return b
}

func linkedInto(p program) []component {
	// Vulnerability databases know the standard library by this name.
	libraries := []component{goModule("library", "stdlib", strings.TrimPrefix(p.goVersion, "go"))}
	for _, m := range p.modules {
		libraries = append(libraries, goModule("library", m.Path, m.Version))
	}
	return libraries
}

func goModule(kind, name, version string) component {
	purl := "pkg:golang/" + name + "@" + url.QueryEscape(version)
	return component{Ref: purl, Type: kind, Name: name, Version: version, PURL: purl}
}
