package alerts

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// filter is the admin's choice of alerts. The zero value accepts all.
type filter struct {
	names []string
	// groups has the accepted values of each group label that is required.
	groups map[string][]string
}

func (f *filter) addGroup(text string) error {
	label, value, _ := strings.Cut(text, "=")
	if label == "" || value == "" {
		return errors.New("it must be label=value")
	}
	f.groups[label] = append(f.groups[label], value)
	return nil
}

func (f *filter) checkGroup(labels map[string]string) error {
	for _, label := range slices.Sorted(maps.Keys(f.groups)) {
		if !slices.Contains(f.groups[label], labels[label]) {
			return fmt.Errorf("the group label %q must be one of %q", label, f.groups[label])
		}
	}
	return nil
}

func (f *filter) accepts(name string) bool {
	return len(f.names) == 0 || slices.Contains(f.names, name)
}
