package yamldoc

import (
	"regexp"
	"sort"
	"strconv"
	"strings"
)

// NoAnchor is the cause for an alias that leads nowhere.
const NoAnchor = "a value that starts with * refers to an anchor (&), and none of that name comes before it; if it is text, put it in quotes"

const (
	tabCause    = "this line is indented with a tab; YAML takes only spaces"
	openQuote   = "found unexpected end of stream"
	quoteCause  = "the quote that opens on this line is not closed"
	indentCause = "this line does not fit the ones above it; check its indentation, its dash, and what follows a closing quote or bracket"
	// maxExamined keeps a very long line from being searched with a regular expression.
	maxExamined = 4096
)

var parserError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)`)

// explain turns an error that the parser gave after so many bytes into a user's words.
func explain(text string, read int, err error) *Error {
	line, problem := problemOf(err)
	lines := 1 + strings.Count(strings.TrimSuffix(text[:read], "\n"), "\n")
	if problem == openQuote || problem == "found unexpected document indicator" {
		return unclosed(line, lines)
	}
	line = firstFailing(text, lines, problem)
	// A quote that is left open is closed by the next one, and only what follows that is an error.
	if _, err := decode(strings.NewReader(head(text, line-1))); err != nil {
		if opens, earlier := problemOf(err); earlier == openQuote {
			return unclosed(opens, line-1)
		}
	}
	if blamed := blame(head(text, line), line); blamed != nil {
		return blamed
	}
	return &Error{line, translate(problem)}
}

func problemOf(err error) (line int, problem string) {
	match := parserError.FindStringSubmatch(err.Error())
	if match == nil {
		return 0, err.Error()
	}
	line, _ = strconv.Atoi(match[1])
	return line, match[2]
}

// unclosed allows for the parser, which names the text's end if the quote is on the first line.
func unclosed(line, lines int) *Error {
	if line > lines {
		line = 1
	}
	return &Error{max(1, line), quoteCause}
}

// head returns the first lines of a text.
func head(text string, lines int) string {
	rest := text
	for ; lines > 0 && rest != ""; lines-- {
		_, rest, _ = strings.Cut(rest, "\n")
	}
	return text[:len(text)-len(rest)]
}

// firstFailing returns the line with which a problem starts. The parser names no line, or that of the
// block around it. It reads only a little ahead, so the search goes back from the last that it read.
func firstFailing(text string, last int, problem string) int {
	ending := ""
	if strings.Contains(problem, "expected ','") {
		// Otherwise any text that is cut off between brackets would have this problem.
		ending = ",,"
	}
	fails := func(lines int) bool {
		_, err := decode(strings.NewReader(head(text, lines) + ending))
		if err == nil {
			return false
		}
		_, found := problemOf(err)
		return found == problem
	}
	step := 1
	for ; step < last && fails(last-step); step *= 2 {
		last -= step
	}
	first := max(0, last-step) + 1
	return first + sort.Search(last-first, func(i int) bool { return fails(first + i) })
}

// blame looks for a cause on a text's last line, and on the one with content before it: the parser
// takes a line that it does not understand for a long word, and stumbles on the next.
func blame(text string, number int) *Error {
	for examined := 0; examined < 2 && text != ""; number-- {
		text = strings.TrimSuffix(text, "\n")
		start := strings.LastIndexByte(text, '\n') + 1
		line := text[start:]
		text = text[:start]
		content := strings.TrimLeft(line, " \t")
		switch {
		case examined == 0 && strings.Contains(line[:len(line)-len(strings.TrimLeft(line, " \t-"))], "\t") && !strings.HasPrefix(content, `"`):
			return &Error{number, tabCause}
		case content == "" || content[0] == '#':
			continue
		case len(line) > maxExamined:
		case foreign(line) != "":
			return &Error{number, foreign(line)}
		}
		examined++
	}
	return nil
}

func translate(problem string) string {
	has := func(part string) bool { return strings.Contains(problem, part) }
	switch {
	case has("unknown anchor"):
		return NoAnchor
	case has("max depth"):
		return depthCause
	case has("tab character"):
		return tabCause
	case has("mapping values"):
		return "a colon here cannot end a key; check this line's indentation and the colon and space on the line before, or put a value with \": \" in quotes"
	case has("expected ':'"):
		return "this line is not of the form key: value; a colon, the space after it, or some indentation is missing"
	case has("expected key"), has("expected '-'"), has("sequence entries"), has("mapping keys"):
		return indentCause
	case has("',' or ']'"):
		return "a comma or a closing ] is missing, on this line or before it"
	case has("',' or '}'"):
		return "a comma or a closing } is missing, on this line or before it"
	case has("node content"):
		return "a value or a closing bracket is missing here, or there is a comma or a bracket too many"
	case has("document start"):
		return "more follows the end of an object here; check the indentation and the brackets, or put a line with --- before it"
	case has("escape"), has("hexdecimal"):
		return `a backslash between double quotes starts an escape; write \\, or use single quotes`
	case has("cannot start any token"), has("alphabetic or numeric"), has("comment or line break"), has("tag"):
		return "a value here starts with a sign that YAML keeps for itself, one of @ ` % * & ! | >; put the value in quotes"
	case has("incompatible YAML"):
		return "Kubernetes reads YAML 1.1; remove the line with %YAML"
	}
	return "this line is not valid YAML"
}
