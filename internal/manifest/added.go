package manifest

import (
	"errors"
	"fmt"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// Add admits a manifest that was converted from a file. lineOf finds the line that one of its fields came from.
func (s *Set) Add(name string, m schemas.Manifest, lineOf func(kinds.Path) int) {
	admitted, err := kinds.Admit(m)
	errs, _ := errors.AsType[kinds.FieldErrors](err)
	s.add(name, reading{manifest: admitted, errs: errs, lineOf: lineOf})
}

// Failf records a mistake, which should begin FILE:LINE: FIELD:.
func (s *Set) Failf(format string, args ...any) {
	s.errs = append(s.errs, fmt.Sprintf(format, args...))
}

// Warnf records something that was left out or changed, in the same form.
func (s *Set) Warnf(format string, args ...any) {
	s.warnings = append(s.warnings, fmt.Sprintf(format, args...))
}

// Warnings are complete once Manifests has been called.
func (s *Set) Warnings() []string { return s.warnings }
