package kubectlgpu

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"
)

// format is the value of --output.
type format string

const (
	formatWide format = "wide"
	formatJSON format = "json"
	formatYAML format = "yaml"
)

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "string" }

func (f *format) Set(text string) error {
	*f = format(strings.ToLower(text))
	if *f != formatWide && !f.isData() {
		return fmt.Errorf("it must be %s, %s or %s", formatWide, formatJSON, formatYAML)
	}
	return nil
}

func (f *format) isData() bool { return *f == formatJSON || *f == formatYAML }

func (f *format) addTo(command *cobra.Command) {
	command.Flags().VarP(f, "output", "o", "Output format: wide, json or yaml")
	words := []string{string(formatWide), string(formatJSON), string(formatYAML)}
	cobra.CheckErr(command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

func encode[T any](out io.Writer, f format, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	data = append(data, '\n')
	if err == nil && f == formatYAML {
		data, err = yaml.JSONToYAML(data)
	}
	if err == nil {
		_, err = out.Write(data)
	}
	return err
}

// plain keeps users' text from steering a terminal.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r):
			return utf8.RuneError
		}
		return r
	}, text)
}

func plainLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = plain(line)
	}
	return strings.Join(lines, "\n")
}

// colour is a terminal's code for one.
type colour string

const (
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

type cell struct {
	text   string
	colour colour
}

// table lines up cells. text/tabwriter would count the bytes of their colours.
type table [][]cell

// gap is the space after each column.
const gap = 2

func (t table) widths() map[int]int {
	widths := map[int]int{}
	for _, row := range t {
		for i, c := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(c.text))
		}
	}
	return widths
}

// width returns where a further column would start.
func (t table) width() (total int) {
	for _, width := range t.widths() {
		total += width + gap
	}
	return total
}

// elide cuts from the middle, since names that are made up differ at their end.
func elide(text string, width int) string {
	runes := []rune(text)
	if len(runes) <= width {
		return text
	}
	tail := (width - 1) / 2
	return string(runes[:width-1-tail]) + "…" + string(runes[len(runes)-tail:])
}

// wrap joins words into lines of at most some width.
func wrap(words []string, separator string, width int) (lines []string) {
	for _, word := range words {
		word = elide(word, width)
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+separator+word) <= width {
			lines[last] += separator + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

func (t table) render(coloured bool) string {
	widths := t.widths()
	var out strings.Builder
	for _, row := range t {
		var line strings.Builder
		for i, c := range row {
			text := plain(c.text)
			if coloured && c.colour != "" && text != "" {
				text = "\x1b[" + string(c.colour) + "m" + text + "\x1b[0m"
			}
			line.WriteString(text + strings.Repeat(" ", widths[i]-utf8.RuneCountInString(c.text)+gap))
		}
		out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	return out.String()
}

func header(titles ...string) []cell {
	row := make([]cell, len(titles))
	for i, title := range titles {
		row[i].text = title
	}
	return row
}

func (a *app) coloured() bool {
	return printers.IsTerminal(a.Out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
