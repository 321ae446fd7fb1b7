package yamldoc

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const (
	curlyQuotes   = "“”„‘’‚"
	templateCause = "this looks like a template, with {{ }}; render it first, as with helm template"
)

// quotedOrComment finds the parts of a line in which any character may stand.
var quotedOrComment = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'[^']*'|(?:^|[ \t])#.*`)

var crampedKey = regexp.MustCompile(`^ *[A-Za-z]+:[\w"'][^\s]*$`)

// Lookalike says what in a name or a keyword only looks like YAML, or returns "". Web pages and word
// processors put such characters in, and a parser takes them for letters.
func Lookalike(text string) string {
	if strings.Contains(text, "{{") {
		return templateCause
	}
	for at, r := range text {
		switch {
		case r < utf8.RuneSelf:
		case r == '\u00a0' || r == '\u202f':
			return fmt.Sprintf("this line has a non-breaking space (%U), as text from a web page often does; type a plain space in its place", r)
		case isOddSpace(r):
			return fmt.Sprintf("this line has an invisible character (%U); remove it, or type a plain space in its place", r)
		case strings.ContainsRune(curlyQuotes, r):
			return fmt.Sprintf(`this line has a curly quote (%c), as a word processor makes them; type a straight one, " or '`, r)
		case r == '：':
			return "this line has a full-width colon (：); type a plain colon and a space"
		case strings.ContainsRune("–—−•", r) && strings.TrimSpace(text[:at]) == "":
			return fmt.Sprintf("this line starts with %c, as a word processor makes it; type a hyphen, -", r)
		}
	}
	return ""
}

func isOddSpace(r rune) bool {
	return r >= utf8.RuneSelf && (unicode.IsSpace(r) || strings.ContainsRune("\u00ad\u200b\u200e\u200f\u2060\ufeff", r))
}

// Doubt is Lookalike for a value that may be prose. It minds only what stands where syntax would.
func Doubt(node *yaml.Node) string {
	if node.Kind != yaml.ScalarNode || node.Style != 0 {
		return ""
	}
	first, _ := utf8.DecodeRuneInString(node.Value)
	last, _ := utf8.DecodeLastRuneInString(node.Value)
	word, rest, _ := strings.Cut(node.Value, ":")
	afterColon, _ := utf8.DecodeRuneInString(rest)
	switch {
	case isOddSpace(first), strings.ContainsRune(curlyQuotes, first) && strings.ContainsRune(curlyQuotes, last):
		return Lookalike(string(first))
	case isOddSpace(last):
		return Lookalike(string(last))
	case isOddSpace(afterColon) && !strings.Contains(word, " "):
		return Lookalike(string(afterColon))
	}
	return ""
}

// foreign says what a line that is not YAML seems to be, or returns "".
func foreign(line string) string {
	starts := func(prefix string) bool { return strings.HasPrefix(strings.TrimLeft(line, " "), prefix) }
	switch {
	case starts("```"), starts("~~~"):
		return "this line is a Markdown code fence; remove it, and the one at the other end"
	case starts("<<<<<<<"), starts("======="), starts(">>>>>>>"):
		return "this line marks a merge conflict; resolve that first"
	case starts("<!"), starts("<html"), starts("<?xml"):
		return "this is a web page or XML; save the raw YAML file"
	case starts("$ "), starts("kubectl "), starts("cat <<"), line == "EOF":
		return "this line belongs to a shell command; keep only the YAML"
	case starts("//"), starts("/*"):
		return "neither YAML nor JSON has such comments; remove this one"
	case crampedKey.MatchString(line):
		return "a space is missing after the colon on this line"
	case starts("{%"):
		return "this looks like a template, with {% %}; render it first"
	}
	return Lookalike(quotedOrComment.ReplaceAllString(line, ""))
}
