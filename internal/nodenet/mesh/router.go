package mesh

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"os"
	"strconv"
	"strings"
)

const (
	// meshAS is that of every node among its peers, and towards a router unless another is given.
	meshAS     = 64512
	maxRouters = 8
	// maxPasswordBytes is the kernel's limit for TCP MD5.
	maxPasswordBytes = 80
	routerForm       = "ADDRESS,as=N[,local-as=N][,password-file=F][,port=N]"
)

// Router is one of the site's own, to which the node announces its blocks.
type Router struct {
	Address     netip.AddrPort
	AS, LocalAS uint32
	Password    string
}

// ParseRouter reads ADDRESS,as=N[,local-as=N][,password-file=F][,port=N], and the file.
func ParseRouter(text string) (Router, error) {
	fields := strings.Split(text, ",")
	address, err := netip.ParseAddr(fields[0])
	if err != nil || !address.Is4() || !address.IsGlobalUnicast() && !address.IsLinkLocalUnicast() {
		return Router{}, fmt.Errorf("%.80q is not a router's IPv4 address; write %s", fields[0], routerForm)
	}
	r := Router{Address: netip.AddrPortFrom(address, bgpPort), LocalAS: meshAS}
	given := map[string]bool{}
	for _, field := range fields[1:] {
		name, value, _ := strings.Cut(field, "=")
		switch name {
		case "as":
			r.AS, err = number(value, math.MaxUint32-1)
		case "local-as":
			r.LocalAS, err = number(value, math.MaxUint32-1)
		case "port":
			var port uint32
			port, err = number(value, math.MaxUint16)
			r.Address = netip.AddrPortFrom(address, uint16(port))
		case "password-file":
			r.Password, err = readPassword(value)
		default: // it may be a password, which is not to be repeated
			return Router{}, fmt.Errorf("router %s: there is no setting %q; write %s", address, name, routerForm)
		}
		if given[name] {
			err = errors.New("it is given twice")
		}
		if given[name] = true; err != nil {
			return Router{}, fmt.Errorf("router %s: %s: %w", address, name, err)
		}
	}
	if r.AS == 0 {
		return Router{}, fmt.Errorf("router %s: its AS number is missing; write %[1]s,as=N", address)
	}
	return r, nil
}

func number(text string, limit uint64) (uint32, error) {
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil || n == 0 || n > limit {
		return 0, fmt.Errorf("%q is not a number from 1 to %d", text, limit)
	}
	return uint32(n), nil
}

func readPassword(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, 2*maxPasswordBytes))
	if err != nil {
		return "", err
	}
	password := strings.TrimRight(string(data), "\r\n")
	if password == "" || len(password) > maxPasswordBytes || strings.ContainsAny(password, "\r\n") {
		return "", fmt.Errorf("%s must hold one line of 1 to %d bytes", path, maxPasswordBytes)
	}
	return password, nil
}

// CheckRouters refuses a list that Open would.
func CheckRouters(routers []Router) error {
	if len(routers) > maxRouters {
		return fmt.Errorf("%d routers are given, and the limit is %d", len(routers), maxRouters)
	}
	seen := addressSet{}
	for _, r := range routers {
		if seen[r.Address.Addr()] {
			return fmt.Errorf("router %s is given twice; a node has one session with each address", r.Address.Addr())
		}
		seen[r.Address.Addr()] = true
	}
	return nil
}
