package muster_test

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster"
)

func setVariables(t *testing.T, assignments string) {
	for assignment := range strings.SplitSeq(assignments, ";") {
		name, value, _ := strings.Cut(assignment, "=")
		t.Setenv("MUSTER_"+name, value)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for settings, want := range map[string]string{
		"SIZE=two":                               `MUSTER_SIZE is "two", and must be a whole number`,
		"SIZE=-1":                                "size is -1",
		"SIZE=2":                                 "without seeds",
		"SIZE=2;RANK=2":                          "rank 2 is outside a group of 2",
		"SEEDS=127.0.0.1:1":                      "size is not set",
		"SIZE=2;SEEDS=127.0.0.1":                 `seed "127.0.0.1" is not of the form host:port`,
		"TRANSPORT=udp":                          `transport is "udp", and must be one of: shm, tcp`,
		"CHUNK_SIZE=3":                           "chunk size is 3",
		"JOIN_TIMEOUT=5":                         "must be a duration",
		"SECRET=short":                           "needs at least 16",
		"LISTEN=127.0.0.1:eighty0":               "cannot listen on",
		"ADVERTISE=192.0.2.1:7946":               "needs a secret",
		"CHANNELS=65":                            "channels is 65, and must be from 1 to 64",
		"RAILS=-1":                               "rails is -1",
		"RAIL_ADDRESSES=eth0":                    `rail address "eth0" is not the IP address`,
		"HIERARCHY=0-a":                          "must be groups of ranks such as 0-3/4-7",
		"HIERARCHY=0/0":                          "the hierarchy has rank 0 twice",
		"HIERARCHY=0/1":                          "rank 1, which is outside a group of 1",
		"SIZE=3;SEEDS=127.0.0.1:1;HIERARCHY=0/2": "rank 1 is in no group of the hierarchy",
		"PROFILE=absent.json":                    `cannot use the profile "absent.json": no such file`,
		"PROFILE=go.mod":                         "it is not JSON in UTF-8: line 1",
		"LOG=loud":                               "must be debug, info, warn or error",
	} {
		t.Run(settings, func(t *testing.T) {
			setVariables(t, settings)
			_, err := muster.Join(t.Context(), muster.FromEnv())
			if err := says(err, want); err != nil {
				t.Fatal(err)
			}
		})
	}
}

func TestSettingsFromAFileWithCRLFAndCapitalsWork(t *testing.T) {
	setVariables(t, "SIZE=1\r;RANK= 0\r;TRANSPORT=TCP\r;SEEDS=\r;JOIN_TIMEOUT=30s\r")
	g, err := muster.Join(t.Context(), muster.FromEnv())
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(stillWorks(t.Context(), g), g.Close()); err != nil {
		t.Fatal(err)
	}
}

func TestOtherLaunchersGiveRankAndSize(t *testing.T) {
	for variables, want := range map[string]string{
		"RANK=0 WORLD_SIZE=4 MASTER_ADDR=::1 MASTER_PORT=29500 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2": "0 of 4, seeds [[::1]:29501], at [::1]:29501",
		"OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3 MUSTER_SEEDS=a:1":                              "2 of 3, seeds [a:1], at ",
		"PMI_RANK=0 PMI_SIZE=3 MUSTER_SEEDS=a:1,b:2":                                                  "0 of 3, seeds [a:1 b:2], at a:1",
		"SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2":                                                       "1 of 2, seeds [], at ",
		"SLURM_PROCID=0 SLURM_NTASKS=8":                                                               "-1 of 0, seeds [], at ",
		"RANK=1 WORLD_SIZE=4 MUSTER_RANK=0 MUSTER_SIZE=2":                                             "0 of 2, seeds [], at ",
	} {
		t.Run(variables, func(t *testing.T) {
			for assignment := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(assignment, "=")
				t.Setenv(name, value)
			}
			c := muster.FromEnv()
			if got := fmt.Sprintf("%d of %d, seeds %v, at %s", *cmp.Or(c.Rank, new(-1)), c.Size, c.Seeds, c.Listen); got != want {
				t.Fatalf("got %q", got)
			}
		})
	}
}
