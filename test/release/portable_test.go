//go:build e2e

package release

import (
	"strings"
	"testing"
)

// Building all of kubectl-gpu takes minutes for each platform, so this builds the packages that can break.
func TestTheSystemCallsOfKubectlGPUExistOnEachPlatform(t *testing.T) {
	const callers = `{{if and .Module .Module.Main (ne .Name "main")}}{{range .Imports}}` +
		`{{if eq . "syscall" "golang.org/x/sys/unix"}}{{$.ImportPath}} {{end}}{{end}}{{end}}`
	checkout(t).run("go", "mod", "download")
	for _, system := range []string{"darwin", "windows"} {
		repository := checkout(t).with("GOOS="+system, "GOARCH=amd64", "CGO_ENABLED=0")
		packages := strings.Fields(repository.run("go", "list", "-deps", "-f", callers, "./cmd/kubectl-gpu"))
		repository.run(append([]string{"go", "build", "-trimpath", "syscall"}, packages...)...)
	}
}
