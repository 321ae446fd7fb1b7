package migrate

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/intelgpudra/intel-gpu-dra/internal/input/yamldoc"
)

const (
	// longListEntries is the size above which a List is read item by item.
	longListEntries = 10_000
	// placeholder stands for the items in the rest of a long List.
	placeholder = "items-go-here"
)

var (
	blockItems = regexp.MustCompile(`(?m)^["']?items["']?:([ \t]*(?:#.*)?\n)(?:[ \t]*(?:#.*)?\n)*( *)-[ \n]`)
	flowItems  = regexp.MustCompile(`(?m)(?:^|[{,])\s*["']?items["']?[ \t]*:\s*\[`)
	anchorName = regexp.MustCompile(`&([\w-]+)\s`)
	aliasName  = regexp.MustCompile(`\*([\w-]+)[\s,\]}]`)
)

// longList is a List such as kubectl get prints for a whole cluster, cut up as text. A cut in a wrong
// place leaves a quote or a bracket open, so it can cause an error but no misreading.
type longList struct {
	// rest has the placeholder in place of the items, and each of its lines where that was.
	rest piece
	identity
	// items are each a block sequence of one, with this indentation.
	items  []*piece
	indent string
}

// hasAliases keeps a List in one piece. It can err towards true, as for a script with &a and *a.
func hasAliases(text string) bool {
	anchors := map[string]bool{}
	for name := range matches(anchorName, text) {
		anchors[name] = true
	}
	for name := range matches(aliasName, text) {
		if anchors[name] {
			return true
		}
	}
	return false
}

// matches yields the first group of each match.
func matches(pattern *regexp.Regexp, text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for at := pattern.FindStringSubmatchIndex(text); at != nil && yield(text[at[2]:at[3]]); at = pattern.FindStringSubmatchIndex(text) {
			text = text[at[1]:]
		}
	}
}

// cutList returns nil unless a document is a List.
func cutList(whole *piece) *longList {
	list, text := &longList{}, whole.text
	if !strings.Contains(text, "items") {
		return nil
	}
	var items []string
	var key, start, end int
	isFlow := whole.isJSON
	if at := findBlockItems(whole); at != nil {
		key, start, list.indent = at[2], at[3], text[at[4]:at[5]]
		items, end = cutBlock(text[start:], list.indent)
		list.rest.text = text[:key] + " " + placeholder + text[key:start]
	} else if at := flowItems.FindStringIndex(text); at != nil {
		start, isFlow = at[1], true
		items, end = cutFlow(text[start:])
		list.rest.text = text[:start-1] + " " + placeholder + " "
	}
	if len(items) == 0 {
		return nil
	}
	list.rest.text += strings.Repeat("\n", strings.Count(text[start:start+end], "\n")) + text[start+end:]
	list.rest.place, list.rest.isJSON = whole.place, whole.isJSON
	if !list.identify() {
		return nil
	}
	at := whole.below(1 + strings.Count(text[:start], "\n"))
	for _, item := range items {
		own := &piece{place: at, text: item, list: list, isJSON: whole.isJSON}
		at.line += strings.Count(item, "\n")
		if isFlow {
			content := strings.TrimLeft(item, " \t\n")
			own.line += strings.Count(item[:len(item)-len(content)], "\n")
			own.text = "- " + strings.ReplaceAll(strings.TrimRight(content, " \t\n"), "\n", "\n  ") + "\n"
		}
		list.items = append(list.items, own)
	}
	return list
}

func findBlockItems(whole *piece) []int {
	if whole.isJSON {
		return nil
	}
	return blockItems.FindStringSubmatchIndex(whole.text)
}

// identify tells whether what was cut out were the items of a List.
func (l *longList) identify() bool {
	if yamldoc.Entries(l.rest.text) > longListEntries {
		return false
	}
	t, err := l.rest.parse()
	if err != nil || t.measure.Shares || value(t.root, "items") != placeholder {
		return false
	}
	l.identity = identityOf(t.root)
	return l.isList() && checkHeader(t, t.root, l.identity) == nil
}

// cutBlock returns the items with which a text starts, and where they end.
func cutBlock(text, indent string) (items []string, end int) {
	start, started := 0, false
	for line := range strings.Lines(text) {
		content := strings.TrimLeft(line, " \t")
		depth := len(line) - len(content)
		if depth == len(indent) && yamldoc.HasMarker(content, "-") {
			if started {
				items, start = append(items, text[start:end]), end
			}
			started = true
		} else if depth == 0 && content[0] != '#' && content[0] != '\n' {
			break
		}
		end += len(line)
		if len(items) > maxPieces {
			return items, len(text)
		}
	}
	return append(items, text[start:end]), end
}

// cutFlow returns the items that follow an opening bracket, and where the closing one ends.
func cutFlow(text string) (items []string, end int) {
	start, depth := 0, 0
	// last is the last sign that is neither a space nor in a comment.
	last := byte('[')
	for i := 0; i < len(text); i++ {
		sign := text[i]
		switch {
		case sign <= ' ':
			continue
		case sign == '#' && (i == 0 || text[i-1] <= ' '):
			i += strings.IndexByte(text[i:], '\n')
			continue
		case (sign == '"' || sign == '\'') && strings.IndexByte("[{,:'", last) >= 0:
			i = closingQuote(text, i)
		case sign == '[' || sign == '{':
			depth++
		case depth > 0 && (sign == ']' || sign == '}'):
			depth--
		case depth == 0 && sign == ',' && len(items) <= maxPieces:
			items, start = append(items, text[start:i]), i+1
		case depth == 0 && sign == ']':
			// A comma may follow the last item.
			if last != ',' && last != '[' {
				items = append(items, text[start:i])
			}
			return items, i + 1
		}
		last = sign
	}
	return nil, 0
}

// closingQuote takes two single quotes in a row for an end and a new start.
func closingQuote(text string, opening int) int {
	i := opening + 1
	for ; i < len(text) && text[i] != text[opening]; i++ {
		if text[i] == '\\' && text[opening] == '"' {
			i++
		}
	}
	return i
}

// assemble puts a long List together again, if one of its items has changed.
func (d *document) assemble(room *int) error {
	for _, item := range d.long.items {
		d.changed = d.changed || item.changed
	}
	if !d.changed {
		return nil
	}
	t, err := d.long.rest.parse()
	if err != nil {
		return err
	}
	t.root.Style &^= yaml.FlowStyle
	get(t.root, "items").Style = 0
	if d.long.isTyped() {
		untype(t.root)
	}
	rest, err := t.render(room)
	if err != nil {
		return err
	}
	var items strings.Builder
	for _, item := range d.long.items {
		if item.changed || item.isJSON {
			items.WriteString(prefixLines(d.long.indent, item.rewritten))
		} else {
			items.WriteString(item.text)
		}
	}
	before, after, _ := strings.Cut(rest, "items: "+placeholder)
	beside, after, _ := strings.Cut(after, "\n")
	if !slices.ContainsFunc(d.long.items, func(item *piece) bool { return item.hasContent }) {
		beside = " []" + beside
	}
	d.rewritten, d.long = before+"items:"+beside+"\n"+items.String()+after, nil
	return nil
}

// prefixLines leaves empty lines as they are.
func prefixLines(prefix, text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if line != "\n" {
			out.WriteString(prefix)
		}
		out.WriteString(line)
	}
	return out.String()
}
