// Spends a while in main > outer > inlined > leaf.
package main

var sink uint64

//go:noinline
func leaf() {
	for i := uint64(0); i < 2000000; i++ {
		sink = sink*3 + i
	}
}

func inlined() { leaf() }

//go:noinline
func outer() { inlined() }

func main() {
	for i := 0; i < 300; i++ {
		outer()
	}
}
