//go:build e2e

package release

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFullTwoBuildsGiveTheSameBytes(t *testing.T) {
	const url = "https://downloads.example.com/gpu"
	repository := checkout(t).with("VERSION=v"+version, "REGISTRY=registry.example.com/team", "DOWNLOAD_URL="+url+"/")
	first := repository.clone("first").dist()
	checkFiles(first, url, "linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64")

	other := repository.clone("another place").with("TZ=Asia/Tokyo", "GOAMD64=v3", "GOFLAGS=-tags=netgo", "SOURCE_DATE_EPOCH=1234567890")
	other.run("chmod", "-R", "go=", ".")
	other.run("find", ".", "-exec", "touch", "-d", "2001-02-03", "{}", "+")
	other.run("sh", "-c", "umask 077 && make dist")
	second := other.takeRelease()

	second.run("sha256sum", "--check", "SHA256SUMS")
	if diff := cmp.Diff(string(first.read("SHA256SUMS")), string(second.read("SHA256SUMS"))); diff != "" {
		t.Errorf("the builds differ (-first +second):\n%s", diff)
	}
	t.Logf("Both builds:\n%s", first.read("SHA256SUMS"))
}
