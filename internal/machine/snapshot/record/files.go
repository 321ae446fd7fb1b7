package record

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// failureMark starts the error that stands in place of a file's content.
const failureMark = "!"

// Files maps a path to an entry such as "-r--r--r-- 0x8086".
type Files map[string]string

// Put records a file. The value is empty if it was not read.
func (f Files) Put(name string, mode fs.FileMode, value string) {
	f[name] = strings.TrimSpace(mode.String() + " " + value)
}

// PutFailure records a file that could not be read.
func (f Files) PutFailure(name string, mode fs.FileMode, reason string) {
	f.Put(name, mode, failureMark+reason)
}

// Has reports whether a file matches the pattern.
func (f Files) Has(pattern string) bool { return len(f.Glob(pattern)) > 0 }

// Glob returns the sorted names that match the pattern.
func (f Files) Glob(pattern string) []string {
	var names []string
	for name := range f {
		if matches, _ := path.Match(pattern, name); matches {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Value returns a file's content or a link's target, and "" if that is not known.
func (f Files) Value(name string) string {
	_, value, _ := strings.Cut(f[name], " ")
	if strings.HasPrefix(value, failureMark) {
		return ""
	}
	return strings.TrimSpace(value)
}

// Number returns a file's content if it is a number, or else 0.
func (f Files) Number(name string) uint64 {
	n, err := strconv.ParseUint(f.Value(name), 0, 64)
	if err != nil {
		return 0
	}
	return n
}

func (f Files) validate() error {
	// A link has a single name as its target, and only a regular file has content.
	entry := regexp.MustCompile(`(?s)^(-[-rwx]{9}( .*)?|L[-rwx]{9} (!.*|\w[-\w:.]*)|[a-zA-KM-Z]+[-rwx]{9})$`)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		if !fs.ValidPath(name) {
			return fmt.Errorf("[%s]: this is not a relative path", name)
		}
		if !entry.MatchString(f[name]) {
			return fmt.Errorf(`[%s]: %.40q is not of the form "-r--r--r-- CONTENT" or "Lrwxrwxrwx NAME"`, name, f[name])
		}
	}
	return nil
}
