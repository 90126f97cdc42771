package programs

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
)

const (
	// maxLineBytes has room for a CONNECT with the longest token.
	maxLineBytes    = 8 << 10
	maxSubjectBytes = 512
	maxHeaderBytes  = 8 << 10
	// nats.go shows a message's status line as these headers.
	headerStatus, headerDescription = "Status", "Description"
)

// protocolError is told to the client, whose connection then ends. Clients go by the words of some.
type protocolError string

func (e protocolError) Error() string { return string(e) }

const (
	errUnknownOperation protocolError = "Unknown Protocol Operation"
	errLongLine         protocolError = "Maximum Control Line Exceeded"
	errLongPayload      protocolError = "Maximum Payload Violation"
	errUnauthorized     protocolError = "Authorization Violation"
	errRevoked          protocolError = "User Authentication Revoked"
	errExpired          protocolError = "User Authentication Expired"
	errBusy             protocolError = "maximum connections exceeded"
)

// readLine returns an operation's name in upper case, and the rest of its line.
func readLine(r *bufio.Reader) (name, rest string, err error) {
	line, err := r.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return "", "", errLongLine
	}
	name = strings.TrimSpace(string(line))
	if at := strings.IndexAny(name, " \t"); at >= 0 {
		name, rest = name[:at], name[at+1:]
	}
	return strings.ToUpper(name), rest, err
}

// readMessage reads what follows the line of a PUB or, with headers, an HPUB.
func readMessage(r io.Reader, args []string, headers bool, maxBytes int) (*nats.Msg, error) {
	sizes := 1
	if headers {
		sizes = 2
	}
	if len(args) != sizes+1 && len(args) != sizes+2 {
		return nil, errUnknownOperation
	}
	m := &nats.Msg{Subject: args[0]}
	if len(args) == sizes+2 {
		m.Reply = args[1]
	}
	size, sizeErr := strconv.ParseUint(args[len(args)-1], 10, 31)
	head, headErr := uint64(0), error(nil)
	if headers {
		head, headErr = strconv.ParseUint(args[len(args)-2], 10, 31)
	}
	switch {
	case sizeErr != nil, headErr != nil, head > size, len(m.Subject) > maxSubjectBytes, len(m.Reply) > maxSubjectBytes:
		return nil, errUnknownOperation
	case int(size) > maxBytes, head > maxHeaderBytes:
		return nil, errLongPayload
	}
	// It takes memory only for what does come.
	data, err := io.ReadAll(io.LimitReader(r, int64(size)+2))
	if err != nil {
		return nil, err
	}
	if uint64(len(data)) != size+2 || !bytes.HasSuffix(data, []byte("\r\n")) {
		return nil, errUnknownOperation
	}
	if m.Data = data[head:size]; head > 0 {
		if m.Header, err = nats.DecodeHeadersMsg(data[:head]); err != nil {
			return nil, errUnknownOperation
		}
	}
	return m, nil
}

// encodeMessage is a MSG or an HMSG for a subscription.
func encodeMessage(sid string, m *nats.Msg) []byte {
	route := strings.TrimSpace(m.Subject + " " + sid + " " + m.Reply)
	if len(m.Header) == 0 {
		return fmt.Appendf(nil, "MSG %s %d\r\n%s\r\n", route, len(m.Data), m.Data)
	}
	head := []byte(strings.TrimSpace("NATS/1.0 "+m.Header.Get(headerStatus)+" "+m.Header.Get(headerDescription)) + "\r\n")
	for name, values := range m.Header {
		if name != headerStatus && name != headerDescription {
			head = fmt.Appendf(head, "%s: %s\r\n", name, cmp.Or(values...))
		}
	}
	head = append(head, "\r\n"...)
	return fmt.Appendf(nil, "HMSG %s %d %d\r\n%s%s\r\n", route, len(head), len(head)+len(m.Data), head, m.Data)
}

func encodeError(text string) []byte { return []byte("-ERR '" + text + "'\r\n") }

// status is a message that is nothing but that.
func status(subject, code, description string) *nats.Msg {
	return &nats.Msg{Subject: subject, Header: nats.Header{headerStatus: {code}, headerDescription: {description}}}
}
