// Package glob reads the patterns by which users name GPUs.
package glob

import (
	"errors"
	"regexp"
	"strings"
)

// Everything is the pattern of "*".
const Everything = ".*"

// Regexp returns the expression that matches, whole and in any letter case, what one of the patterns
// does.
func Regexp(patterns []string) string {
	return "(?i)^(?:" + strings.Join(patterns, "|") + ")$"
}

// Pattern translates *, ? and [...] into a regular expression. All else is literal.
func Pattern(glob string) (string, error) {
	var pattern strings.Builder
	for glob != "" {
		end := strings.IndexAny(glob+"*", "*?[")
		pattern.WriteString(regexp.QuoteMeta(glob[:end]))
		switch glob = glob[end:]; {
		case glob == "":
		case glob[0] == '*':
			pattern.WriteString(Everything)
			glob = strings.TrimLeft(glob, "*")
		case glob[0] == '?':
			pattern.WriteString(".")
			glob = glob[1:]
		default:
			set, rest, closed := strings.Cut(glob[1:], "]")
			members, negation := set, ""
			if strings.IndexAny(set, "!^") == 0 {
				members, negation = set[1:], "^"
			}
			if !closed || members == "" {
				return "", errors.New("has a [ with no characters and ] after it")
			}
			pattern.WriteString("[" + negation + regexp.QuoteMeta(members) + "]")
			glob = rest
		}
	}
	if _, err := regexp.Compile(pattern.String()); err != nil {
		return "", errors.New("has a range in [...] that runs backwards")
	}
	return pattern.String(), nil
}
