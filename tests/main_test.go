package tests

import (
	"fmt"
	"os"
	"testing"
)

func TestMain(m *testing.M) {
	if name := os.Getenv(scenarioVariable); name != "" {
		exitOn(scenario(name).play())
		return
	}
	var err error
	binaries, err = os.MkdirTemp("", "muster-tests-")
	exitOn(err)
	m.Run()
	exitOn(os.RemoveAll(binaries))
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
