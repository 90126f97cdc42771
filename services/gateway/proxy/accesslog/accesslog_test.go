package accesslog

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnyTextStaysOneStringOnOneLine(t *testing.T) {
	var all []byte
	for c := range 256 {
		all = append(all, byte(c))
	}
	for text, want := range map[string]string{
		string(all): string([]rune(string(all))), "é\u0085\"}\n{": "é\u0085\"}\n{", strings.Repeat("x", 5000): strings.Repeat("x", maxTextBytes),
	} {
		line := (&Entry{Path: text}).appendTo(nil)
		var read struct{ Path string }
		require.NoError(t, json.Unmarshal(line, &read))
		require.Equal(t, want, read.Path)
		require.Equal(t, 1, bytes.Count(line, []byte("\n")))
	}
}

func TestAStuckWriterCostsLinesAndHoldsNobodyUp(t *testing.T) {
	out, in := io.Pipe()
	log := New(in)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		log.Run(ctx)
		_ = in.Close()
	}()
	const lines = 10_000
	for range lines {
		log.Add(&Entry{Path: strings.Repeat("x", maxTextBytes)})
	}
	cancel()
	written, err := io.ReadAll(out)
	require.NoError(t, err)
	require.Positive(t, log.Dropped())
	require.EqualValues(t, lines, bytes.Count(written, []byte("\n"))+int(log.Dropped()))
}
