package tests

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/muster/muster"
)

// This file is the rank's side of the harness.

const scenarioVariable = "MUSTER_TEST_SCENARIO"

// scenario names what a rank does between Join and Close. The rank exits with 1 if any of them fails.
type scenario string

var scenarios = map[scenario]func(context.Context, *muster.Group) error{}

// newScenario must initialise a package variable, so that a rank has run it too.
func newScenario(name scenario, body func(context.Context, *muster.Group) error) scenario {
	if scenarios[name] != nil {
		panic("two scenarios are named " + name)
	}
	scenarios[name] = body
	return name
}

func (s scenario) play() error {
	go readCues()
	ctx := context.Background()
	g, err := muster.Join(ctx, muster.FromEnv())
	if err != nil {
		return err
	}
	return errors.Join(scenarios[s](ctx, g), g.Close())
}

var cues = make(chan struct{}, 1)

// readCues also ends a rank whose test has died.
func readCues() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		cues <- struct{}{}
	}
	exitOn(errors.New("the test has gone"))
}

// pause prints "paused", and waits for the test to call resume.
func pause() {
	fmt.Println("paused")
	<-cues
}

// with makes the variable that a scenario reads with parameter.
func with(name string, value int) string { return fmt.Sprintf("MUSTER_TEST_%s=%d", name, value) }

func parameter(name string) int {
	value, err := strconv.Atoi(os.Getenv("MUSTER_TEST_" + name))
	exitOn(err)
	return value
}
