package main

import (
	"bytes"
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
)

// program is an executable, as it describes itself.
type program struct {
	path, sha256        string
	os, arch, goVersion string
	modules             []*debug.Module
}

func readPrograms(dir, pattern string) ([]program, error) {
	paths, err := fs.Glob(os.DirFS(dir), pattern)
	if err != nil {
		return nil, fmt.Errorf("find %s: %w", pattern, err)
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("nothing in %s matches %s", dir, pattern)
	}
	programs := make([]program, len(paths))
	for i, path := range paths {
		if programs[i], err = readProgram(filepath.Join(dir, path)); err != nil {
			return nil, err
		}
	}
	return programs, nil
}

func readProgram(path string) (program, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return program{}, err
	}
	info, err := buildinfo.Read(bytes.NewReader(content))
	if err != nil {
		return program{}, fmt.Errorf("read build information of %s: %w", path, err)
	}
	p := program{path: path, sha256: checksum(content), goVersion: info.GoVersion, modules: info.Deps}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "GOOS":
			p.os = setting.Value
		case "GOARCH":
			p.arch = setting.Value
		}
	}
	return p, nil
}

func checksum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }
