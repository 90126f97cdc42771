// Command hello is the example app: it answers HTTP with where it runs.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	greeting := fmt.Sprintf("%s from %s/%s", cmp.Or(os.Getenv("GREETING"), "Hello"), os.Getenv("SKERRY_SITE"), os.Getenv("SKERRY_NODE"))
	server := &http.Server{
		Addr: ":" + cmp.Or(os.Getenv("PORT_HTTP"), "8080"), ReadHeaderTimeout: 10 * time.Second,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			log.Printf("%s %q", r.Method, r.URL.Path)
			_, _ = fmt.Fprintln(w, greeting)
		}),
	}
	go func() {
		log.Print("listening on ", server.Addr)
		log.Fatal(server.ListenAndServe())
	}()
	stopped, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	<-stopped.Done()
}
