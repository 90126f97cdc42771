package api

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
)

// strictQuery refuses a query of which a part would be passed over, so that what was meant as a dry run is never carried out.
func strictQuery(call huma.Context, next func(huma.Context)) {
	r, w := humago.Unwrap(call)
	if err := checkQuery(call.Operation(), r.URL.RawQuery); err != nil {
		writeProblem(w, http.StatusBadRequest, err.Error())
		return
	}
	next(call)
}

func checkQuery(op *huma.Operation, raw string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return fmt.Errorf("the query cannot be read (%w); write it as NAME=VALUE&NAME=VALUE, with percent escapes", err)
	}
	var known []string
	for _, param := range op.Parameters {
		if param.In == "query" {
			known = append(known, param.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch values := query[name]; {
		case !slices.Contains(known, name):
			return fmt.Errorf("the query parameter %.80q is not known; %s takes %s", name, op.OperationID, cmp.Or(strings.Join(known, ", "), "none"))
		case len(values) > 1:
			return fmt.Errorf("the query parameter %s is given %d times; give it once", name, len(values))
		case values[0] == "":
			return fmt.Errorf("the query parameter %s has no value; give it one, or leave it out", name)
		}
	}
	return nil
}
