package shell

import (
	"strings"
	"testing"

	"github.com/muster/muster/messages"
)

func TestReadNumbers(t *testing.T) {
	for elements, cases := range map[messages.Type]map[string]string{
		messages.Type_FLOAT64: {
			"\ufeff1\r\n-2.5\r+3\n\n":  "1 -2.5 3",
			"1,2,3,\n4, 5;6\t1.5,2.5":  "1 2 3 4 5 6 1.5 2.5",
			"1e6 1E-7 \u22122 08 1e30": "1000000 0.0000001 -2 8 1e+30",
			"9223372036854775808 -inf": "9223372036854775808 -Inf",
			"1\n1,234":                 `!line 2: "1,234" could be one number or several`,
			"1,5; 2":                   "!could be one number",
			"1.234,5":                  "!could be one number",
			"1,234,567.5":              "!could be one number",
			"1\u00a0234":               "!is not a number",
			"1,,2":                     "!empty field",
			"0x10":                     "!is not a number",
			"1_000":                    "!is not a number",
			"NaN":                      "!is not a number",
			"1e999":                    "!out of range",
			"-9007199254740993":        "!--type int64",
			"\xff\xfe1\x00":            "!not UTF-8",
			" \r\n":                    "!no numbers",
		},
		messages.Type_INT64: {
			"9007199254740993 -2.0": "9007199254740993 -2",
			"2.5":                   "!not written as an integer",
			"9223372036854775808":   "!out of range",
		},
	} {
		for input, want := range cases {
			got, err := ReadNumbers(nil, strings.NewReader(input), elements)
			if cause, refused := strings.CutPrefix(want, "!"); refused {
				if err == nil || !strings.Contains(err.Error(), cause) {
					t.Errorf("%q gave error %v, want %s", input, err, cause)
				}
			} else if err != nil || got.String() != want {
				t.Errorf("%q gave %v and %v, want %s", input, got, err, want)
			}
		}
	}
}

func TestStatusNamesAFailedDevice(t *testing.T) {
	gpu := &messages.DeviceStatus{Kind: "cuda", Name: "A100", Id: "GPU-a", Memory: 40 << 30, Island: "nvswitch", Failure: "illegal address"}
	got := StatusText(&messages.Status{Members: []*messages.MemberStatus{{Hostname: "a", Devices: []*messages.DeviceStatus{gpu}}}})
	if want := "0     A100    40 GiB  nvswitch  GPU-a\n\nrank 0 on a cannot use GPU-a: illegal address\n"; !strings.HasSuffix(got, want) {
		t.Errorf("got\n%s\nwant it to end\n%s", got, want)
	}
}

func TestStatusHoldsNoControlCharacters(t *testing.T) {
	const text = "a\x1b[2J\u009b\u202e\t\r\x7fz"
	calls := []*messages.CallStatus{{Title: text}}
	status := &messages.Status{
		Job: text,
		Members: []*messages.MemberStatus{
			{Hostname: text, Address: text, Disagreements: []string{text}, Groups: []*messages.GroupStatus{{Running: calls, Finished: calls}}},
			{Rank: 1, Hostname: text, Trouble: text, Devices: []*messages.DeviceStatus{{Name: text, Id: text, Island: text, Failure: text}}},
		},
		Stalls: []*messages.Stall{{Title: text, Waiting: []int32{0}, Missing: []int32{1}}},
	}
	encoded, err := JSON(status)
	if err != nil {
		t.Fatal(err)
	}
	for _, output := range []string{encoded, StatusText(status)} {
		if strings.ContainsAny(output, "\x1b\u009b\u202e\t\r\x7f") {
			t.Errorf("control characters in %q", output)
		}
	}
}
