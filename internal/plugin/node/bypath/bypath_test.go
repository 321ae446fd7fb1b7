package bypath_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/intelgpudra/intel-gpu-dra/internal/assert"
	"github.com/intelgpudra/intel-gpu-dra/internal/plugin/node/bypath"
)

const (
	link     = "pci-0000:03:00.0-render"
	argument = link + "=renderD128"
)

// container is a bundle with an empty root.
type container struct{ bundle, root string }

func newContainer(t *testing.T) container {
	c := container{bundle: t.TempDir()}
	c.root = filepath.Join(c.bundle, "rootfs")
	assert.NoError(t, os.Mkdir(c.root, 0o755))
	c.configure(t, `{"root": {"path": "rootfs"}}`)
	return c
}

func (c container) configure(t *testing.T, config string) {
	assert.NoError(t, os.WriteFile(filepath.Join(c.bundle, "config.json"), []byte(config), 0o600))
}

func (c container) run(args ...string) error {
	return bypath.Run(strings.NewReader(fmt.Sprintf(`{"ociVersion": "1.2.0", "bundle": %q}`, c.bundle)), args)
}

func (c container) checkLink(t *testing.T, name, want string) {
	t.Helper()
	if got, err := os.Readlink(filepath.Join(c.root, "dev/dri/by-path", name)); err != nil || got != want {
		t.Errorf("%s leads to %q, %v; want %q", name, got, err, want)
	}
}

func TestLinksOfSeveralClaimsAddUp(t *testing.T) {
	c := newContainer(t)
	assert.NoError(t, c.run(argument))
	assert.NoError(t, c.run(argument, "pci-0000:04:00.0-card=card2"))
	c.checkLink(t, link, "../renderD128")
	c.checkLink(t, "pci-0000:04:00.0-card", "../card2")
}

func TestTheRootMayLieOutsideTheBundle(t *testing.T) {
	c := container{bundle: t.TempDir(), root: t.TempDir()}
	c.configure(t, fmt.Sprintf(`{"root": {"path": %q}}`, c.root))
	assert.NoError(t, c.run(argument))
	c.checkLink(t, link, "../renderD128")
}

func TestAnExistingLinkIsKept(t *testing.T) {
	c := newContainer(t)
	assert.NoError(t, c.run(link+"=renderD200"))
	assert.NoError(t, c.run(argument))
	c.checkLink(t, link, "../renderD200")
}

func TestNothingIsWrittenOutsideTheRoot(t *testing.T) {
	for name, test := range map[string]struct {
		planted, target, argument string
	}{
		"through an absolute link":     {planted: "dev", argument: argument},
		"through a relative link":      {planted: "dev/dri", target: "../../outside", argument: argument},
		"through the links' directory": {planted: "dev/dri/by-path", target: "../../../outside", argument: argument},
		"through the link's name":      {argument: "../../../../outside/link=renderD128"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newContainer(t)
			outside := filepath.Join(c.bundle, "outside")
			assert.NoError(t, os.Mkdir(outside, 0o755))
			if planted := filepath.Join(c.root, test.planted); test.planted != "" {
				assert.NoError(t, os.MkdirAll(filepath.Dir(planted), 0o755))
				assert.NoError(t, os.Symlink(cmp.Or(test.target, outside), planted))
			}
			err := c.run(test.argument)
			if written, _ := os.ReadDir(outside); err == nil || len(written) > 0 {
				t.Errorf("got %v and wrote %v, want an error and nothing", err, written)
			}
		})
	}
}

func TestBadInputIsNamed(t *testing.T) {
	broken := newContainer(t)
	broken.configure(t, "{")
	for want, err := range map[string]error{
		"container's state":         bypath.Run(strings.NewReader(""), nil),
		"container's configuration": broken.run(argument),
		"config.json":               container{bundle: t.TempDir()}.run(argument),
		"is not LINK=NODE":          newContainer(t).run(link),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
