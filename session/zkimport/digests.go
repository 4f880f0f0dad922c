package zkimport

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// ParseDigests reads a credentials file: user:password on each line. It skips
// blank lines and comments that start with #. Its errors never show a password.
func ParseDigests(file []byte) ([]string, error) {
	text := strings.TrimPrefix(string(file), "\uFEFF")
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return nil, errors.New("the credentials are not UTF-8 text")
	}
	var digests []string
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if user, _, found := strings.Cut(line, ":"); !found || user == "" || strings.ContainsFunc(line, unicode.IsControl) {
			return nil, fmt.Errorf("line %d of the credentials is not user:password", i+1)
		}
		digests = append(digests, line)
	}
	if len(digests) == 0 {
		return nil, errors.New("the credentials file has no user:password line")
	}
	return digests, nil
}
