// Goroutines that recurse far enough to move their stacks, and that change threads as they sleep.
package main

import (
	"fmt"
	"time"
)

//go:noinline
func descend(depth int) int {
	var pad [256]int
	pad[depth%256] = depth
	if depth == 1 {
		time.Sleep(50 * time.Millisecond)
		return 1
	}
	return descend(depth-1) + pad[depth%256]
}

func main() {
	results := make(chan int)
	for i := 0; i < 4; i++ {
		go func() { results <- descend(100) }()
	}
	fmt.Println("sum", <-results+<-results+<-results+<-results)
}
