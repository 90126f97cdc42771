//go:build !linux

package docker

// inNetwork reports that there are no network namespaces to enter.
func inNetwork(string, func()) bool { return false }
