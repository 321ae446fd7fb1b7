//go:build e2e

package release

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
)

// publish has Go make the module from the last commit, as a proxy would. It returns a shell in an
// empty directory, which gets that and its dependencies from files.
func publish(repository shell) shell {
	t := repository.t
	t.Helper()
	repository.run("go", "mod", "download")
	dependencies := repository.run("go", "env", "GOMODCACHE")
	clone := repository.clone("origin")
	clone.run("git", "tag", "v"+version)

	// Caches of their own keep the made-up version out of the real one.
	published := t.TempDir()
	outside := repository.in(t.TempDir()).with("GOSUMDB=off", "GONOPROXY=none", "GOFLAGS=-trimpath -modcacherw")
	outside.with(
		"GOMODCACHE="+published, "GOPROXY=direct", "GIT_CONFIG_COUNT=3",
		"GIT_CONFIG_KEY_0=url.file://"+clone.dir+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"GIT_CONFIG_KEY_1=protocol.allow", "GIT_CONFIG_VALUE_1=never",
		"GIT_CONFIG_KEY_2=protocol.file.allow", "GIT_CONFIG_VALUE_2=always",
	).run("go", "mod", "download", module+"@v"+version)
	return outside.with("GOMODCACHE="+t.TempDir(), "GOPROXY=file://"+published+"/cache/download,file://"+dependencies+"/cache/download")
}

func TestFullGoModule(t *testing.T) {
	repository := checkout(t)
	outside := publish(repository)

	bin := t.TempDir()
	outside.with("GOBIN="+bin).run("go", "install", module+"/cmd/...@v"+version)
	outside.expect(repository.run("ls", "cmd"), "ls", bin)
	for _, name := range []string{"controller", "kubectl-gpu", "kubelet-plugin"} {
		outside.expect("version "+version, filepath.Join(bin, name), "--version")
	}

	assert.NoError(t, os.WriteFile(outside.path("main.go"), repository.read("test/release/importer/main.go"), 0o644))
	outside.run("go", "mod", "init", "example.com/importer")
	outside.run("go", "get", module+"/pkg/...@v"+version)
	outside.run("go", "build", module+"/pkg/...")
	outside.expect("gpu.resource.intel.com/v1alpha2, Kind=GpuClaimParameters", "go", "run", ".")
}
