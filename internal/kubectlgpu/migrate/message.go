package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
)

const (
	// maxAlike limits the warnings of one wording, so that a common one cannot bury a rare one.
	maxAlike = 100
	// maxQuoted is a little more than the longest name in Kubernetes.
	maxQuoted = 300
)

// source is a file, and its position among the files.
type source struct {
	name  string
	order int
}

// place is a line of a file, from 1.
type place struct {
	file *source
	line int
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.file.name, p.line) }

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %s", p, sprintf(format, args...))
}

// below returns a line of the text that starts here.
func (p place) below(line int) place { return place{p.file, p.line + max(1, line) - 1} }

// locate gives the file's line to an error in the text that starts here.
func (p place) locate(err error) error {
	var fault *yamldoc.Error
	if errors.As(err, &fault) {
		return p.below(fault.Line).errorf("%s", fault.Cause)
	}
	return p.errorf("%v", err)
}

func sprintf(format string, args ...any) string {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = clip(text)
		}
	}
	return fmt.Sprintf(format, args...)
}

// clip keeps a user's text short, and on one line.
func clip(text string) string {
	if len(text) > maxQuoted {
		text = strings.ToValidUTF8(text[:maxQuoted], "") + "…"
	}
	return strings.ReplaceAll(text, "\n", " ")
}

type warning struct {
	place
	text string
	// more counts those of its wording that are not shown.
	more int
}

// warnings has them by wording.
type warnings struct {
	all   []*warning
	alike map[string][]*warning
}

func (w *warnings) add(at place, about fmt.Stringer, format string, args ...any) {
	if alike := w.alike[format]; len(alike) == maxAlike {
		alike[maxAlike-1].more++
		return
	}
	added := &warning{place: at, text: sprintf(format, args...)}
	if about != nil {
		added.text = about.String() + ": " + added.text
	}
	w.all, w.alike[format] = append(w.all, added), append(w.alike[format], added)
}

// lines returns them in the order of the input.
func (w *warnings) lines() (lines []string) {
	slices.SortStableFunc(w.all, func(a, b *warning) int { return cmp.Or(a.file.order-b.file.order, a.line-b.line) })
	for _, each := range w.all {
		line := fmt.Sprintf("%s: %s", each.place, each.text)
		if each.more > 0 {
			line += fmt.Sprintf(" (and %d more like this)", each.more)
		}
		lines = append(lines, line)
	}
	return lines
}
