//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster/muster"
)

// This file is peers/mpi_recover.c in Go, line for line.

const (
	count    = 1 << 20
	lifetime = 300 * time.Millisecond
)

func playRank(ctx context.Context, victim int) error {
	g, err := muster.Join(ctx, muster.FromEnv())
	if err != nil {
		return err
	}
	return errors.Join(outlive(ctx, g, victim), g.Close())
}

func outlive(ctx context.Context, g *muster.Group, victim int) error {
	in, out := slices.Repeat([]float32{1}, count), make([]float32, count)
	if err := muster.Barrier(ctx, g); err != nil {
		return err
	}
	death := []int64{now() + int64(lifetime)}
	err := muster.Broadcast(ctx, g, death, victim)
	if err == nil && g.Rank() == victim {
		err = dieAt(death[0])
	}
	for err == nil {
		err = muster.AllReduce(ctx, g, out, in, muster.Sum)
	}
	if _, lost := errors.AsType[*muster.PeerLostError](err); !lost {
		return err
	}
	survivors, err := g.Next(ctx)
	if err != nil {
		return err
	}
	err = muster.AllReduce(ctx, survivors, out[:4], in[:4], muster.Sum)
	if err == nil && int(out[0]) == g.Size()-1 {
		fmt.Printf("recovered %.3f\n", float64(now()-death[0])/1e6)
	}
	return err
}

// now reads the clock that all processes share.
func now() int64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // Every kernel has this clock.
	return t.Nano()
}

// dieAt has the kernel send the signal, since a goroutine would be late on busy cores.
func dieAt(instant int64) error {
	event := struct {
		value         uintptr
		signal, style int32 // Style 0 is SIGEV_SIGNAL.
		_             [64]byte
	}{signal: int32(unix.SIGKILL)}
	var timer int32
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&timer)))
	if errno == 0 {
		when := unix.ItimerSpec{Value: unix.NsecToTimespec(instant)}
		_, _, errno = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(timer), unix.TIMER_ABSTIME, uintptr(unsafe.Pointer(&when)), 0, 0, 0)
	}
	if errno != 0 {
		return fmt.Errorf("cannot set a timer: %w", errno)
	}
	return nil
}
