package gittest

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"sync/atomic"
)

// Web is git http-backend, for one repository.
type Web struct {
	// URL is the repository's, and CA the server's certificate in PEM, if it has one.
	URL, CA string
	// Listings and Fetches count the requests that reached Git.
	Listings, Fetches atomic.Int64
}

// Serve serves by plain HTTP. before, if not nil, sees each request first, and reports whether it goes on to Git.
func (r *Repo) Serve(before func(http.ResponseWriter, *http.Request) bool) *Web {
	return r.serve(before, (*httptest.Server).Start)
}

// ServeTLS is Serve under TLS.
func (r *Repo) ServeTLS(before func(http.ResponseWriter, *http.Request) bool) *Web {
	return r.serve(before, (*httptest.Server).StartTLS)
}

func (r *Repo) serve(before func(http.ResponseWriter, *http.Request) bool, start func(*httptest.Server)) *Web {
	program, _ := exec.LookPath("git") // New has found it
	web, quiet := &Web{}, log.New(io.Discard, "", 0)
	backend := &cgi.Handler{
		Path: program, Args: []string{"http-backend"}, Dir: r.Dir, Logger: quiet, Stderr: io.Discard,
		Env: append([]string{"GIT_PROJECT_ROOT=" + filepath.Dir(r.Dir), "GIT_HTTP_EXPORT_ALL=1"}, environment...),
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if before != nil && !before(w, request) {
			return
		}
		if request.Method == http.MethodPost {
			web.Fetches.Add(1)
		} else {
			web.Listings.Add(1)
		}
		backend.ServeHTTP(w, request)
	}))
	server.Config.ErrorLog = quiet
	start(server)
	r.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	if web.URL = server.URL + "/" + filepath.Base(r.Dir); server.TLS != nil {
		web.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	}
	return web
}

// Login lets in only the user git, with a password.
func Login(password string) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		user, given, _ := r.BasicAuth()
		if user != "git" || given != password {
			http.Error(w, "not with the password "+given, http.StatusUnauthorized)
		}
		return user == "git" && given == password
	}
}
