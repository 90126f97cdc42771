package simulation

import (
	"bytes"
	"fmt"
	"reflect"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
)

// thawed is a state after it has been stored as a snapshot.
func thawed(t tester, s *state.State) *state.State {
	var stored bytes.Buffer
	if err := s.Snapshot().Write(&stored); err != nil {
		t.Fatalf("%v", err)
	}
	snapshot, err := state.ReadSnapshot(&stored)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return snapshot.State()
}

// difference names a field in which two states differ, or is "". It reaches every field, so
// one that a snapshot forgets shows up. Unlike reflect.DeepEqual, it takes empty for nil.
func difference(a, b *state.State) string {
	return differ(reflect.ValueOf(a), reflect.ValueOf(b), map[[2]uintptr]bool{})
}

func differ(a, b reflect.Value, met map[[2]uintptr]bool) string {
	switch a.Kind() {
	case reflect.Pointer:
		pair := [2]uintptr{a.Pointer(), b.Pointer()}
		if pair[0] == pair[1] || met[pair] {
			return ""
		} else if met[pair] = true; !a.IsNil() && !b.IsNil() {
			return differ(a.Elem(), b.Elem(), met)
		}
	case reflect.Struct:
		if a.Type() == reflect.TypeFor[time.Time]() {
			if a.Field(0).Equal(b.Field(0)) && a.Field(1).Equal(b.Field(1)) {
				return ""
			}
			break
		}
		for i := range a.NumField() {
			if path := differ(a.Field(i), b.Field(i), met); path != "" {
				return "." + a.Type().Field(i).Name + path
			}
		}
		return ""
	case reflect.Slice:
		for i := range min(a.Len(), b.Len()) {
			if path := differ(a.Index(i), b.Index(i), met); path != "" {
				return fmt.Sprintf("[%d]%s", i, path)
			}
		}
		if a.Len() == b.Len() {
			return ""
		}
	case reflect.Map:
		for entries := a.MapRange(); a.Len() == b.Len() && entries.Next(); {
			other := b.MapIndex(entries.Key())
			if !other.IsValid() {
				return fmt.Sprintf("[%v] is missing", entries.Key())
			}
			if path := differ(entries.Value(), other, met); path != "" {
				return fmt.Sprintf("[%v]%s", entries.Key(), path)
			}
		}
		if a.Len() == b.Len() {
			return ""
		}
	default:
		if a.Equal(b) {
			return ""
		}
	}
	return fmt.Sprintf(": %.100v against %.100v", a, b)
}
