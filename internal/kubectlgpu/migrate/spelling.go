package migrate

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/width"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
)

var missingSpace = regexp.MustCompile(`^[A-Za-z]+:[^\s/]`)

// meant returns the word that a text differs from only in letter case, width or punctuation, or "".
func meant(text string, words ...string) string {
	if len(text) > maxQuoted || slices.Contains(words, text) {
		return ""
	}
	text = width.Fold.String(text)
	for _, word := range words {
		if sameLetters(text, word) {
			return word
		}
	}
	return ""
}

func sameLetters(a, b string) bool {
	isOther := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for {
		a, b = strings.TrimLeftFunc(a, isOther), strings.TrimLeftFunc(b, isOther)
		if a == "" || b == "" {
			return a == b
		}
		x, m := utf8.DecodeRuneInString(a)
		y, n := utf8.DecodeRuneInString(b)
		if unicode.ToLower(x) != unicode.ToLower(y) {
			return false
		}
		a, b = a[m:], b[n:]
	}
}

// checkSpelling refuses a key that stands in place of one of the words.
func checkSpelling(t *tree, node *yaml.Node, words ...string) error {
	for _, word := range words {
		if owner(node, word) != nil {
			continue
		}
		for key := range pairs(node) {
			if meant(key.Value, word) != "" {
				return t.at(key).errorf("the key %q must be written %s", key.Value, word)
			}
		}
	}
	return nil
}

// hint returns what to add to a message about a node of the wrong shape.
func hint(node *yaml.Node) string {
	switch cause := yamldoc.Lookalike(node.Value); {
	case cause != "":
		return "; " + cause
	case missingSpace.MatchString(node.Value):
		return "; a space is missing after the colon"
	case strings.HasPrefix(node.Value, "$"):
		return "; fill in the variable first, as with envsubst"
	}
	return ""
}
