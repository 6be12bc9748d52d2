// Spends some CPU time on each of the stacks that Go switches to.
package main

/*
extern void called_back(void);
__attribute__((noinline)) static void spin_in_c(void) { for (volatile int i = 0; i < 1000000; ++i) {} }
static void call_back(void) { called_back(); }
*/
import "C"

import (
	"runtime"
	"syscall"
	"time"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func repeat(work func()) {
	for start := cpuTime(); cpuTime()-start < 200*time.Millisecond; {
		work()
	}
}

//go:noinline
func readClock() {
	for i := 0; i < 10000; i++ {
		time.Now()
	}
}

//go:noinline
func onSystemStack() {
	var text [4096]byte
	for i := 0; i < 100; i++ {
		runtime.Stack(text[:], false)
	}
}

//go:noinline
func inC() { C.spin_in_c() }

//go:noinline
func throughC() { C.call_back() }

//export called_back
func called_back() { spinInGo() }

//go:noinline
func spinInGo() (sum int) {
	for i := 0; i < 1000000; i++ {
		sum += i
	}
	return
}

// The runtime handles this signal by itself, on the thread's signal stack.
//
//go:noinline
func takeSignals() {
	process, thread := syscall.Getpid(), syscall.Gettid()
	for i := 0; i < 1000; i++ {
		syscall.Tgkill(process, thread, syscall.SIGURG)
	}
}

func main() {
	runtime.LockOSThread()
	for _, work := range []func(){readClock, onSystemStack, inC, throughC} {
		repeat(work)
	}
	// Nearly all of a signal's time is the kernel's, so it takes longer to catch the handler.
	for i := 0; i < 8; i++ {
		repeat(takeSignals)
	}
}
