// Calls with arguments and results in Go's registers, on a stack that has to grow. It exits with 3.
package main

import (
	"fmt"
	"os"
)

//go:noinline
func add(a, b, c int) int { return a + b + c }

//go:noinline
func prefix(length int, text string) string { return text[:length] }

//go:noinline
func descend(depth int) int {
	var pad [256]int
	pad[depth%256] = depth
	if depth == 1 {
		return 1
	}
	return descend(depth-1) + pad[depth%256]
}

func main() {
	if os.Getenv("WORKLOAD_GATE") != "" {
		fmt.Println("ready")
		os.Stdin.Read(make([]byte, 1))
	}
	sum := make(chan int)
	go func() { sum <- descend(40) }()
	fmt.Println(add(11, 22, 33), prefix(2, "goroutine"), <-sum)
	os.Exit(3)
}
