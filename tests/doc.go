// Package tests holds the tests that need real, separate processes.
//
// The test binary is also the rank: started with MUSTER_TEST_SCENARIO set, it joins a
// group, plays that scenario and closes. A new test declares a scenario with newScenario,
// starts it with startRanks, and waits on what the ranks print and how they exit.
//
// The tests that need gigabytes of memory, or a minute, run only with MUSTER_TEST_HUGE=1.
// Those that make namespaces run only with MUSTER_TEST_NAMESPACES=1, and need root,
// iproute2, nftables and tcpdump. MUSTER_TEST_SATURATE (1m) sets how long the CPUs are
// saturated, and MUSTER_TEST_PARTITION (90s) how long a partition lasts.
package tests
