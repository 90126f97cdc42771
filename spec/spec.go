// Package spec holds Skerry's JSON Schemas and its AsyncAPI document. `make spec` writes them from the types of package schemas.
package spec

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net/http"
	"strings"
)

// Files has asyncapi.json and schemas/NAME.json.
//
//go:embed asyncapi.json schemas/*.json
var Files embed.FS

// Register serves each file at its path, and the list of schemas at /schemas/.
func Register(mux *http.ServeMux) {
	paths, _ := fs.Glob(Files, "schemas/*.json") // the pattern is well formed
	for _, path := range append([]string{"asyncapi.json"}, paths...) {
		mux.HandleFunc("GET /"+path, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, Files, path) })
	}
	list, _ := json.Marshal(strings.Fields("/" + strings.Join(paths, " /"))) // strings always encode
	mux.HandleFunc("GET /schemas/{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(list)
	})
}
