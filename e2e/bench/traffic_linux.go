package main

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// headerBytes are those of IPv4, and of TCP with timestamps.
const headerBytes = 52

// traffic is all that this process's TCP connections have carried both ways, with their headers and acknowledgements.
func traffic() (bytes uint64) {
	files, _ := os.ReadDir("/proc/self/fd") // a figure of 0 says that it failed
	for _, file := range files {
		fd, _ := strconv.Atoi(file.Name())
		if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			bytes += info.Bytes_sent + info.Bytes_received + headerBytes*uint64(info.Segs_in+info.Segs_out)
		}
	}
	return bytes
}
