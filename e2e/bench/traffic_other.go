//go:build !linux

package main

func traffic() uint64 { return 0 }
