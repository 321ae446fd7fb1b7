package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func allPages(t *testing.T) []string { return pages(t, "*.md", "docs/*.md", "docs/*/*.md") }

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range allPages(t) {
		prose, _ := parse(read(t, page))
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(prose, -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil {
				t.Errorf("%s links to %s, which does not exist", page, target)
			} else if anchor != "" && !slices.Contains(anchorsOf(read(t, target)), anchor) {
				t.Errorf("%s links to %s, which has no heading #%s", page, target, anchor)
			}
		}
	}
}

func anchorsOf(page string) (anchors []string) {
	prose, _ := parse(page)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(prose, -1) {
		words := regexp.MustCompile(`[^a-z0-9 _-]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

// A block that starts with the path of an example shows that file, or some whole documents of it.
func TestManifestsAreThoseOfTheExamples(t *testing.T) {
	shown := 0
	for _, page := range allPages(t) {
		_, blocks := parse(read(t, page))
		for _, b := range blocks {
			first, text, _ := strings.Cut(b.text, "\n")
			if path, found := strings.CutPrefix(first, "# examples/"); found {
				example := regexp.MustCompile(`\A(#.*\n)*`).ReplaceAllString(read(t, "examples/"+path), "")
				if shown++; !strings.Contains("---\n"+example+"---\n", "---\n"+text+"---\n") {
					t.Errorf("%s differs from examples/%s", page, path)
				}
			}
		}
	}
	if shown == 0 {
		t.Error("No page shows an example")
	}
}

// walk is a run through the commands of a page, or of one of its sections.
type walk struct {
	page, section string
	// cluster has variables for hack/cluster/up.sh. Without any, the page starts a cluster itself.
	cluster []string
}

func walks() []walk {
	const usual, bare = "GPUS=flex-170:2,arc-pro-b60:1", "SKIP_INSTALL=1"
	return []walk{
		{page: "README.md", section: "Try it"},
		{page: "README.md", section: "Install it", cluster: []string{bare}},
		{page: "docs/tutorial.md"},
		{page: "docs/tasks/try-on-your-cluster.md", cluster: []string{bare}},
		{page: "docs/tasks/transcode.md", cluster: []string{"GPUS=igpu:1"}},
		{page: "docs/tasks/serve-a-model.md", cluster: []string{"GPUS=arc-pro-b60:2"}},
		{page: "docs/tasks/batch-jobs.md", cluster: []string{"GPUS=flex-170:3"}},
		{page: "docs/tasks/virtual-machine.md", cluster: []string{"GPUS=arc-pro-b60:1"}},
		{page: "docs/tasks/share-a-fleet.md", cluster: []string{"GPUS=flex-170:3"}},
		{page: "docs/tasks/maintain-a-node.md", cluster: []string{"GPUS=flex-170:1", "NODES=2"}},
		{page: "docs/tasks/gitops.md", cluster: []string{bare}},
		{page: "docs/tasks/migrate.md", cluster: []string{usual}},
	}
}

func (w walk) runs(page string, b block) bool {
	return w.page == page && b.language == "console" && (w.section == "" || w.section == b.section)
}

// A command there is either in a console block that a walk runs, or a make target that CI runs by itself.
func TestCIRunsEveryCommandOfTheREADMETheTutorialAndTheTasks(t *testing.T) {
	ci := strings.Fields(strings.Join(regexp.MustCompile(`(?m)^ *check .*`).FindAllString(read(t, ".ci/run"), -1), " "))
	for _, page := range pages(t, "README.md", "docs/tutorial.md", "docs/tasks/*.md") {
		_, blocks := parse(read(t, page))
		for _, b := range blocks {
			if b.language == "yaml" || slices.ContainsFunc(walks(), func(w walk) bool { return w.runs(page, b) }) {
				continue
			}
			for line := range strings.Lines(b.text) {
				if target := regexp.MustCompile(`^(?:sudo )?make (\S+) *(?:#|\n)`).FindStringSubmatch(line); target == nil || !slices.Contains(ci, target[1]) {
					t.Errorf("Nothing runs this line of %s: %s", page, line)
				}
			}
		}
	}
	if !slices.Contains(ci, "e2e-manual") {
		t.Error("CI does not run the walks")
	}
}

func TestATaskNamesTheClusterThatItIsTestedOn(t *testing.T) {
	named := 0
	for _, w := range walks() {
		for _, command := range regexp.MustCompile("`sudo make cluster-up ([^`]*)`").FindAllStringSubmatch(read(t, w.page), -1) {
			if named++; !slices.Equal(strings.Fields(command[1]), w.cluster) {
				t.Errorf("%s says %s, but is tested with %s", w.page, command[0], w.cluster)
			}
		}
	}
	if named == 0 {
		t.Error("No task names a cluster")
	}
}
