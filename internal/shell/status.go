package shell

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/algorithms"
	"github.com/muster/muster/device"
	"github.com/muster/muster/messages"
)

// maxExplained keeps the line of a call that many ranks are missing from short.
const maxExplained = 4

// JSON returns a message as protojson that is safe to print.
func JSON(m proto.Message) (string, error) {
	encoded, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(m)
	if err != nil {
		return "", err
	}
	var indented bytes.Buffer // protojson varies its own spacing from build to build.
	err = json.Indent(&indented, encoded, "", "  ")
	var out strings.Builder
	for _, r := range indented.String() {
		if r != '\n' && steersTerminal(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String() + "\n", err
}

// page is text in which every cell has been made printable.
type page struct{ *tabwriter.Writer }

func (p page) line(cells ...string) {
	for i, cell := range cells {
		cells[i] = Printable(cell)
	}
	_, _ = fmt.Fprintln(p, strings.Join(cells, "\t"))
}

// StatusText returns a status as a table, and then in words whatever is amiss.
func StatusText(s *messages.Status) string {
	var out strings.Builder
	p := page{tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)}
	job := ""
	if s.Job != "" {
		job = fmt.Sprintf("job %q, ", s.Job)
	}
	p.line(fmt.Sprintf("%sview %d: %d %s, as rank %d sees it", job, s.View, len(s.Members), byCount(len(s.Members), "member", "members"), s.AskedRank))
	p.line("RANK", "HOST", "ADDRESS", "CALLS", "LAST FINISHED", "RUNNING")
	for _, m := range s.Members {
		p.member(m)
	}
	p.line()
	p.devices(s.Members)
	for _, finding := range findings(s) {
		p.line(finding)
	}
	_ = p.Flush()
	return out.String()
}

// member writes a row for each of its groups, and more where a group has several calls to list.
func (p page) member(m *messages.MemberStatus) {
	who := []string{strconv.Itoa(int(m.Rank)), m.Hostname, m.Address}
	if len(m.Groups) == 0 {
		p.line(append(who, "?", "?", "?")...)
	}
	for _, g := range m.Groups {
		for i := range max(1, len(g.Finished), len(g.Running)) {
			count, none := "", ""
			if i == 0 {
				count, none = strconv.FormatUint(g.Sequence, 10), "-"
			}
			p.line(append(who, count, cmp.Or(callText(g.Finished, i), none), cmp.Or(callText(g.Running, i), none))...)
			who = []string{"", "", ""}
		}
	}
}

// devices writes a table of them, if any member has one.
func (p page) devices(members []*messages.MemberStatus) {
	if !slices.ContainsFunc(members, func(m *messages.MemberStatus) bool { return len(m.Devices) > 0 }) {
		return
	}
	p.line("RANK", "DEVICE", "MEMORY", "ISLAND", "ID")
	for _, m := range members {
		for _, d := range m.Devices {
			name := d.Name
			if d.Kind == device.HostKind {
				name = "host, which is no GPU"
			}
			p.line(strconv.Itoa(int(m.Rank)), name, humanize.IBytes(d.Memory), cmp.Or(d.Island, "-"), d.Id)
		}
	}
	p.line()
}

func callText(calls []*messages.CallStatus, index int) string {
	if index >= len(calls) {
		return ""
	}
	text := calls[index].Title
	if calls[index].Failed {
		text += " (failed)"
	}
	if awaited := slices.Compact(slices.Sorted(slices.Values(calls[index].WaitingOn))); len(awaited) > 0 {
		text += ", waiting on " + algorithms.RankList(awaited)
	}
	return text
}

func findings(s *messages.Status) []string {
	lines := opinionsOf(s.Members, (*messages.MemberStatus).GetStanding)
	for _, stall := range s.Stalls {
		lines = append(lines, stallText(s, stall))
	}
	for _, m := range s.Members {
		if m.Trouble != "" {
			lines = append(lines, fmt.Sprintf("rank %d on %s: %s", m.Rank, m.Hostname, m.Trouble))
		}
		for _, d := range m.Devices {
			if d.Failure != "" {
				lines = append(lines, fmt.Sprintf("rank %d on %s cannot use %s: %s", m.Rank, m.Hostname, d.Id, d.Failure))
			}
		}
		for _, text := range m.Disagreements {
			lines = append(lines, fmt.Sprintf("rank %d found after the call had returned: %s", m.Rank, strings.TrimPrefix(text, "muster: ")))
		}
	}
	if lines == nil {
		lines = []string{"no call waits for a missing rank"}
	}
	return append(lines, spares(s)...)
}

func spares(s *messages.Status) (lines []string) {
	for _, m := range s.Members {
		for _, address := range m.Spares {
			lines = append(lines, fmt.Sprintf("the spare at %s waits for a place", address))
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func stallText(s *messages.Status, stall *messages.Stall) string {
	var notes []string
	for _, m := range s.Members {
		if !slices.Contains(stall.Missing, m.Rank) {
			continue
		}
		if len(notes) == maxExplained {
			notes = append(notes, "and more")
			break
		}
		who := byCount(len(stall.Missing), "", fmt.Sprintf("rank %d ", m.Rank))
		notes = append(notes, fmt.Sprintf("(%son %s; %s)", who, m.Hostname, whereabouts(m, groupOf(s, stall))))
	}
	verb := byCount(len(stall.Waiting), "waits", "wait")
	return fmt.Sprintf("%s: %s %s for %s %s", stall.Title, algorithms.RankList(stall.Waiting), verb, algorithms.RankList(stall.Missing), strings.Join(notes, " "))
}

// groupOf returns the key of the group that a stalled call is in.
func groupOf(s *messages.Status, stall *messages.Stall) string {
	for _, g := range s.Members[stall.Waiting[0]].Groups {
		if slices.ContainsFunc(g.Running, func(c *messages.CallStatus) bool { return c.Title == stall.Title }) {
			return g.Key
		}
	}
	return ""
}

// whereabouts says why a member may not have reached a call of a group.
func whereabouts(m *messages.MemberStatus, key string) string {
	last, busy := "has finished no call", ""
	for _, g := range m.Groups {
		if g.Key == key && len(g.Finished) > 0 {
			last = "last finished " + callText(g.Finished, 0)
		}
		if busy == "" && len(g.Running) > 0 {
			busy = "; now in " + g.Running[0].Title
		}
	}
	return cmp.Or(m.Trouble, last+busy)
}
