package yamldoc

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	unicodeencoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text turns a file into UTF-8 in which each line ends with \n.
func Text(data []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicodeencoding.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil {
		return "", err
	}
	text := strings.ReplaceAll(strings.ReplaceAll(string(decoded), "\r\n", "\n"), "\r", "\n")
	// Files that were joined with cat keep their byte order marks.
	text = strings.ReplaceAll(text, "\n\ufeff", "\n")
	for at, r := range text {
		if cause := notText(r, text[at:]); cause != "" {
			return "", &Error{1 + strings.Count(text[:at], "\n"), cause}
		}
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text, nil
}

// notText says why YAML has no place for r, with which rest starts.
func notText(r rune, rest string) string {
	switch {
	case r == '\n' || r == '\t' || r == '\u0085':
	case r == utf8.RuneError && !strings.HasPrefix(rest, "\ufffd"):
		return fmt.Sprintf("byte 0x%02X is not UTF-8; the file may be in Windows-1252 or another old encoding, so save it as UTF-8", rest[0])
	case r == 0:
		return "this line has a zero byte; the file is not text, or is UTF-16 without a byte order mark, so save it as UTF-8"
	case r == '\x1b':
		return "this line has a terminal's colour codes; save the text without them"
	case unicode.IsControl(r) || r == '\ufffe' || r == '\uffff':
		return fmt.Sprintf("this line has the control character %U; remove it", r)
	}
	return ""
}
