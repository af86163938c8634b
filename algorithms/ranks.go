package algorithms

import (
	"fmt"
	"strconv"
	"strings"
)

// maxParsedRanks is more than any group has, and keeps "0-999999999" from filling memory.
const maxParsedRanks = 1 << 16

// FormatRanks writes sorted ranks with runs folded, as in "0,2-5".
func FormatRanks(ranks []int, separator string) string {
	var runs []string
	for first, last := 0, 0; first < len(ranks); first = last + 1 {
		for last = first; last+1 < len(ranks) && ranks[last+1] == ranks[last]+1; {
			last++
		}
		if run := strconv.Itoa(ranks[first]); last == first {
			runs = append(runs, run)
		} else {
			runs = append(runs, fmt.Sprintf("%s-%d", run, ranks[last]))
		}
	}
	return strings.Join(runs, separator)
}

// RankList writes sorted ranks as "rank 3" or "ranks 0, 2-5".
func RankList[T int | int32](ranks []T) string {
	if len(ranks) == 1 {
		return fmt.Sprint("rank ", ranks[0])
	}
	all := make([]int, len(ranks))
	for i, rank := range ranks {
		all[i] = int(rank)
	}
	return "ranks " + FormatRanks(all, ", ")
}

func (h Hierarchy) String() string {
	groups := make([]string, len(h))
	for i, group := range h {
		groups[i] = FormatRanks(group, ",")
	}
	return strings.Join(groups, "/")
}

// ParseHierarchy reads groups that are separated by slashes or semicolons, as in "0-3/4-7" or "0,2;1,3".
func ParseHierarchy(text string) (Hierarchy, error) {
	var h Hierarchy
	total := 0
	for groupText := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '/' || r == ';' }) {
		var group []int
		for run := range strings.SplitSeq(groupText, ",") {
			from, to, isRange := strings.Cut(run, "-")
			if !isRange {
				to = from
			}
			first, badFirst := strconv.Atoi(strings.TrimSpace(from))
			last, badLast := strconv.Atoi(strings.TrimSpace(to))
			if badFirst != nil || badLast != nil || last < first || last-first >= maxParsedRanks-total {
				return nil, fmt.Errorf("%q is not a rank, or a range such as 4-7", run)
			}
			for i := range last - first + 1 {
				group, total = append(group, first+i), total+1
			}
		}
		h = append(h, group)
	}
	if h == nil {
		return nil, fmt.Errorf("%q has no groups", text)
	}
	return h, nil
}
