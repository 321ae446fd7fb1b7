package yamldoc

import (
	"encoding/json"
	"iter"
	"regexp"
	"strings"
)

// jsonOnly finds what JSON has and YAML reads otherwise, and the other escapes so as to skip them.
var jsonOnly = regexp.MustCompile(`\\u[dD][89abAB]..\\u....|\\.`)

// Document is a part of a stream, with its markers and comments.
type Document struct {
	// Line is that of the text's start, from 1.
	Line   int
	Text   string
	IsJSON bool
}

// Split cuts a Text into documents without parsing them, so that one at a time can be in memory.
// JSON objects may follow each other with no marker, as jq prints them.
func Split(text string) iter.Seq[Document] {
	return func(yield func(Document) bool) {
		for line := 1; text != ""; {
			next := text[:firstEnd(text)]
			text = text[len(next):]
			parts := jsonObjects(next)
			if parts == nil && !yield(Document{Line: line, Text: next}) {
				return
			}
			start := 0
			for _, end := range parts {
				if !yield(Document{line, asYAML(next[start:end]), true}) {
					return
				}
				line, start = line+strings.Count(next[start:end], "\n"), end
			}
			line += strings.Count(next[start:], "\n")
		}
	}
}

// HasMarker tells whether a text starts with --- or ..., which YAML allows on no line within a document.
func HasMarker(text, marker string) bool {
	rest, found := strings.CutPrefix(text, marker)
	return found && (rest == "" || strings.IndexByte(" \t\n", rest[0]) >= 0)
}

// firstEnd returns where the first document ends.
func firstEnd(text string) (end int) {
	inPrologue := false
	for line := range strings.Lines(text) {
		// Directives belong to the document that follows them.
		if isDirective := strings.HasPrefix(line, "%YAML") || strings.HasPrefix(line, "%TAG"); isDirective || HasMarker(line, "---") {
			if end > 0 && !inPrologue {
				break
			}
			inPrologue = isDirective
		}
		end += len(line)
		if HasMarker(line, "...") {
			break
		}
	}
	return end
}

// jsonObjects returns where each object ends, or nil unless the text is nothing but JSON objects.
func jsonObjects(text string) (ends []int) {
	const space = " \t\n"
	decoder := json.NewDecoder(strings.NewReader(text))
	for end := 0; end < len(text); {
		if !strings.HasPrefix(strings.TrimLeft(text[end:], space), "{") || decoder.Decode(&struct{}{}) != nil {
			return nil
		}
		end = len(text) - len(strings.TrimLeft(text[decoder.InputOffset():], space))
		ends = append(ends, end)
	}
	return ends
}

// asYAML writes JSON so that a reader of YAML gets the same from it. That lacks \/ and surrogate pairs,
// and takes three more characters for the end of a line.
func asYAML(text string) string {
	if strings.Contains(text, `\/`) || strings.Contains(text, `\ud`) || strings.Contains(text, `\uD`) {
		text = jsonOnly.ReplaceAllStringFunc(text, unescape)
	}
	for raw, escaped := range map[string]string{"\u0085": `\u0085`, "\u2028": `\u2028`, "\u2029": `\u2029`} {
		text = strings.ReplaceAll(text, raw, escaped)
	}
	if !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text
}

func unescape(escape string) string {
	var text string
	if escape != `\/` && len(escape) == 2 || json.Unmarshal([]byte(`"`+escape+`"`), &text) != nil || strings.ContainsRune(text, '\ufffd') {
		return escape
	}
	return text
}

// Entries counts the signs that can start a key, an item or a comment, also within text. Parsing makes
// about two nodes for each at most, so this tells beforehand what it can cost.
func Entries(text string) (count int) {
	for i := range len(text) {
		switch text[i] {
		case ':', ',', '[', '{', '?':
			count++
		case '-':
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~' {
				count++
			}
		case '#':
			if i == 0 || text[i-1] <= ' ' {
				count++
			}
		}
	}
	return count
}
