// Command costtable rewrites the end of a page with the cost of every algorithm, computed from its schedule.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/muster/muster/algorithms"
)

const (
	marker = "<!-- The rest of this page is written by `go generate ./algorithms`. -->\n"
	unit   = 1 << 30
)

var orders = [...]string{algorithms.AnyOrder: "any", algorithms.RankOrder: "rank order", algorithms.LeftFold: "left fold"}

func main() {
	path := os.Args[1]
	page, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	prose, _, found := strings.Cut(string(page), marker)
	if !found {
		log.Fatalf("%s lacks the line %s", path, marker)
	}
	if err := os.WriteFile(path, []byte(prose+marker+table()), 0o644); err != nil {
		log.Fatal(err)
	}
}

func table() string {
	topologies := []*algorithms.Topology{algorithms.Uniform(7, 4, 1, true), algorithms.Uniform(8, 4, 1, true), algorithms.Uniform(64, 8, 1, true)}
	text := "\n| Operation | Algorithm | Order | 7 ranks | 8 ranks | 64 ranks |\n|---|---|---|---|---|---|\n"
	for _, op := range algorithms.Operations() {
		if op == algorithms.Transfer {
			continue
		}
		for _, a := range algorithms.For(op) {
			order := ""
			if op.Reduces() {
				order = orders[a.Order]
			}
			text += fmt.Sprintf("| %v | `%s` | %s |", op, a.Name, order)
			for _, t := range topologies {
				cost := a.Cost(t, 1)
				text += fmt.Sprintf(" %d / %d", cost.Rounds, cost.Sends)
				if op != algorithms.Barrier {
					text += fmt.Sprintf(" / %.2f", float64(cost.Bytes(algorithms.Call{Bytes: unit, Widening: 1}))/unit)
				}
				text += " |"
			}
			text += "\n"
		}
	}
	return text
}
