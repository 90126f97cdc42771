package proxy

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

// offered is a body that notes the room that it is to be read into, and breaks off.
type offered struct{ room int }

func (o *offered) Read(p []byte) (int, error) {
	o.room = cap(p)
	return 0, io.ErrUnexpectedEOF
}

func TestHeadersAloneReserveLittleForABody(t *testing.T) {
	var body offered
	x := &exchange{w: httptest.NewRecorder(), r: &http.Request{ContentLength: smallBody, Body: io.NopCloser(&body)}}
	x.to.route = x.to.route.after(&routing.Route{})
	require.ErrorIs(t, x.readBody(), errClientBody)
	require.Equal(t, 4<<10, body.room)
}
