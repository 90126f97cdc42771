package client

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

const maxProblemBytes = 64 << 10

// ReadProblem turns a response that is not a success into a *schemas.Problem.
func ReadProblem(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxProblemBytes))
	var answer struct {
		schemas.Problem
		Errors []struct{ Location, Message string }
	}
	problem := &answer.Problem
	if json.Unmarshal(body, &answer) != nil || problem.Detail == "" {
		// Something between here and the centre has answered, perhaps with a whole page.
		line, _, _ := strings.Cut(strings.TrimSpace(string(body)), "\n")
		problem.Detail = strings.TrimSuffix("the server answered "+response.Status+": "+line[:min(len(line), 200)], ": ")
	}
	for _, mistake := range answer.Errors {
		problem.Detail += "\n" + mistake.Location + ": " + mistake.Message
	}
	problem.Status, problem.Title = response.StatusCode, cmp.Or(problem.Title, http.StatusText(response.StatusCode))
	return problem
}
