package cli

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/settings"
)

// browserTimeout is how long a browser gets to start.
const browserTimeout = 20 * time.Second

type dashboardLink struct {
	URL string `json:"url"`
}

func (c *cli) dashboard() *cobra.Command {
	var only bool
	var listen string
	command := c.local(&cobra.Command{
		Use: "dashboard", Short: "Open the dashboard in a browser, signed in", Args: arguments(0, 0),
		Long: "Print a link that signs in to the dashboard with your token and, on a terminal, open it.\n" +
			"No browser knows a centre's own authority, so for one on another machine this also relays the\n" +
			"dashboard to a port of this one, checking the pin, until it is interrupted.",
	}, func(ctx context.Context, _ []string) error {
		config, err := settings.Find()
		if err == nil {
			err = briefly(ctx, func(ctx context.Context, centre *client.Client) error {
				_, err := centre.Identity(ctx)
				return err
			})
		}
		if err != nil {
			return err
		}
		return c.openDashboard(ctx, config, listen, !only && c.format == "" && isTerminal(os.Stdout))
	})
	command.Flags().BoolVar(&only, "print", false, "only print the link, as when the output is not a terminal")
	command.Flags().StringVar(&listen, "listen", "", "relay to this address on loopback, such as 127.0.0.1:7480 (default: a free port, if a relay is needed)")
	return command
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (c *cli) openDashboard(ctx context.Context, config client.Config, listen string, browse bool) error {
	centre, _ := url.Parse(strings.TrimRight(config.Server, "/")) // it has answered
	address, pinned := *centre, config.Pin != "" && centre.Scheme == "https"
	switch {
	case pinned && isLoopback(centre.Hostname()):
		address.Scheme = "http"
	case pinned && browse && listen == "":
		listen = "127.0.0.1:0"
	case pinned && listen == "":
		c.sayf("A browser will not know this centre's certificate; --listen 127.0.0.1:7480 relays it, checking the pin.")
	}
	if listen != "" {
		if host, _, _ := net.SplitHostPort(listen); !isLoopback(host) {
			return fmt.Errorf("--listen is %q; give an address on loopback such as 127.0.0.1:7480, as the relay is not encrypted", listen)
		}
		local, stop, err := serveLocally(listen, relayTo(centre, config.Pin))
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer stop()
		address = url.URL{Scheme: "http", Host: local}
	}
	link := address.String() + "/#token=" + url.QueryEscape(strings.TrimSpace(config.Token))
	if err := show(c, dashboardLink{link}, func(p *page) { p.row(link) }); err != nil {
		return err
	}
	if browse && !openBrowser(ctx, link) {
		c.sayf("No browser has opened, so paste the link into one. It holds your token.")
	}
	if listen != "" {
		c.sayf("Relaying %s; Ctrl-C ends that.", config.Server)
		<-ctx.Done()
	}
	return nil
}

// relayTo adds no token, so another program on this machine gains nothing by it.
func relayTo(centre *url.URL, pin string) http.Handler {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	if pin != "" {
		transport.TLSClientConfig = client.PinnedTLS(pin)
	}
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(centre) }, Transport: transport, FlushInterval: -1,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	}
}

func serveLocally(listen string, handler http.Handler) (address string, stop func(), err error) {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return "", nil, err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: requestTimeout}
	go func() { _ = server.Serve(listener) }() // it ends only when it is closed
	return listener.Addr().String(), func() { _ = server.Close() }, nil
}

// openBrowser gives it an address that leads to the link once, as other users can read a program's arguments.
func openBrowser(ctx context.Context, link string) bool {
	ticket, arrived := "/"+rand.Text(), make(chan struct{})
	var spent atomic.Bool
	address, stop, err := serveLocally("127.0.0.1:0", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != ticket || spent.Swap(true) {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Location", link)
		w.Header().Set("Content-Length", "0")
		w.WriteHeader(http.StatusSeeOther)
		_ = http.NewResponseController(w).Flush() // the browser says if that has failed
		close(arrived)
	}))
	if err != nil {
		return false
	}
	defer stop()
	opener := []string{"xdg-open"}
	if own, ok := map[string][]string{"darwin": {"open"}, "windows": {"rundll32", "url.dll,FileProtocolHandler"}}[runtime.GOOS]; ok {
		opener = own
	}
	ctx, cancel := context.WithTimeout(ctx, browserTimeout)
	defer cancel()
	go func() {
		if exec.Command(opener[0], append(opener[1:], "http://"+address+ticket)...).Run() != nil {
			cancel()
		}
	}()
	select {
	case <-arrived:
		return true
	case <-ctx.Done():
		return false
	}
}
