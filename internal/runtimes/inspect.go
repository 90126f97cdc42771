package runtimes

// Inspector reaches into containers, and looks after the machine.
type Inspector interface{}
