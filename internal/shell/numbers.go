package shell

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/messages"
)

// maxInput keeps an endless stream from filling memory.
const maxInput = 256 << 20

var (
	decimal = regexp.MustCompile(`^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$`)
	integer = regexp.MustCompile(`^([+-]?\d+)(\.0*)?$`)
	// oneOrSeveral matches a decimal comma, and commas between thousands.
	oneOrSeveral = regexp.MustCompile(`^[+-]?(\d+,\d+([eE][+-]?\d+)?|\d{1,3}(\.\d{3})+,\d+|[1-9]\d{0,2}(,\d{3})+(\.\d*)?|[1-9]\d?(,\d\d)+,\d{3}(\.\d*)?)$`)
	emptyField   = regexp.MustCompile(`(^|[,;])\s*[,;]`)
	// spelling evens out what editors and locales vary.
	spelling = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "", "\u2212", "-")
)

// Numbers is the input or the result of a reduction.
type Numbers struct {
	// Type is FLOAT64 or INT64.
	Type messages.Type
	data []byte
}

// ReadNumbers parses the arguments or, if there are none, the input.
func ReadNumbers(args []string, input io.Reader, elements messages.Type) (Numbers, error) {
	n, place, parts := Numbers{Type: elements}, "argument", args
	if len(args) == 0 {
		text, err := io.ReadAll(io.LimitReader(input, maxInput+1))
		switch {
		case err != nil:
			return n, fmt.Errorf("cannot read the numbers: %w", err)
		case len(text) > maxInput:
			return n, fmt.Errorf("the input is over the limit of %d MiB", maxInput>>20)
		case !utf8.Valid(text) || slices.Contains(text, 0):
			return n, errors.New("the input is not UTF-8 text; convert it, as with iconv")
		}
		place, parts = "line", strings.Split(spelling.Replace(string(text)), "\n")
	}
	for i, part := range parts {
		if err := n.addList(spelling.Replace(part)); err != nil {
			return n, fmt.Errorf("%s %d: %w", place, i+1, err)
		}
	}
	if n.data == nil {
		return n, errors.New("there are no numbers; give them as arguments, or on standard input")
	}
	return n, nil
}

func (n *Numbers) addList(list string) error {
	if emptyField.MatchString(list) {
		return fmt.Errorf("%.60q has an empty field", strings.TrimSpace(list))
	}
	// Not unicode.IsSpace: a no-break space stands between thousands.
	for word := range strings.FieldsFuncSeq(list, func(r rune) bool { return strings.ContainsRune(" \t\n;", r) }) {
		if word = strings.Trim(word, ","); oneOrSeveral.MatchString(word) {
			return fmt.Errorf("%.60q could be one number or several; write one as in 1234.5, and put spaces between several", word)
		}
		for text := range strings.FieldsFuncSeq(word, func(r rune) bool { return r == ',' }) {
			bits, err := parseNumber(text, n.Type)
			if err != nil {
				return fmt.Errorf("%.60q %w", text, err)
			}
			n.data = binary.LittleEndian.AppendUint64(n.data, bits)
		}
	}
	return nil
}

func parseNumber(text string, elements messages.Type) (bits uint64, err error) {
	if !decimal.MatchString(text) {
		return 0, errors.New("is not a number")
	}
	whole := integer.FindStringSubmatch(text)
	if elements == messages.Type_INT64 {
		if whole == nil {
			return 0, errors.New("is not written as an integer, which --type int64 needs")
		}
		value, err := strconv.ParseInt(whole[1], 10, 64)
		if err != nil {
			return 0, errors.New("is out of range for int64")
		}
		return uint64(value), nil
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, errors.New("is out of range for float64")
	}
	if size := math.Abs(value); whole != nil && size >= 1<<53 && strconv.FormatFloat(size, 'f', 0, 64) != strings.TrimLeft(whole[1], "+-0") {
		return 0, errors.New("is an integer that float64 cannot hold exactly; give every rank --type int64")
	}
	return math.Float64bits(value), nil
}

// String separates the numbers with spaces, in a form that ReadNumbers reads back exactly.
func (n Numbers) String() string {
	var words []string
	for element := range slices.Chunk(n.data, 8) {
		if bits := binary.LittleEndian.Uint64(element); n.Type == messages.Type_INT64 {
			words = append(words, strconv.FormatInt(int64(bits), 10))
		} else {
			words = append(words, formatFloat(math.Float64frombits(bits)))
		}
	}
	return strings.Join(words, " ")
}

func formatFloat(value float64) string {
	switch size := math.Abs(value); {
	case size < 1e-9 || size >= 1e21:
		return strconv.FormatFloat(value, 'g', -1, 64)
	case size >= 1<<53:
		return strconv.FormatFloat(value, 'f', 0, 64) // The shortest digits would name another integer.
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}
