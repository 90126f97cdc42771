package gittest

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// SSH is a server that runs git-upload-pack through a shell, as sshd does.
type SSH struct {
	// URL is the repository's, and PrivateKey the only one that is let in.
	URL, PrivateKey string
	// KnownHosts has the one of its two keys that a client would not ask for first.
	KnownHosts string
}

// NewKey returns a private key in PEM.
func NewKey() (string, ssh.Signer) {
	_, key, _ := ed25519.GenerateKey(nil) // none of these fails for such a key
	block, _ := ssh.MarshalPrivateKey(key, "")
	signer, _ := ssh.NewSignerFromKey(key)
	return string(pem.EncodeToMemory(block)), signer
}

// ServeSSH serves until the test ends.
func (r *Repo) ServeSSH() SSH {
	r.t.Helper()
	private, user := NewKey()
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), user.PublicKey().Marshal()) {
			return nil, errors.New("an unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	_, host := NewKey()
	curved, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // nor do these
	other, _ := ssh.NewSignerFromKey(curved)
	config.AddHostKey(host)
	config.AddHostKey(other)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		r.t.Fatal(err)
	}
	var serving sync.WaitGroup
	r.t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait()
	})
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { serveSSH(conn, config) })
		}
	})
	address := listener.Addr().String()
	return SSH{URL: "ssh://git@" + address + r.Dir, PrivateKey: private, KnownHosts: knownhosts.Line([]string{address}, host.PublicKey())}
}

func serveSSH(conn net.Conn, config *ssh.ServerConfig) {
	defer func() { _ = conn.Close() }()
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for offered := range channels {
		channel, requests, err := offered.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			var asked struct{ Command string }
			allowed := request.Type == "exec" && ssh.Unmarshal(request.Payload, &asked) == nil && strings.HasPrefix(asked.Command, "git-upload-pack ")
			if _ = request.Reply(allowed, nil); allowed {
				run(asked.Command, channel)
			}
		}
	}
}

func run(line string, channel ssh.Channel) {
	defer func() { _ = channel.Close() }()
	command := exec.Command("sh", "-c", strings.Replace(line, "git-", "git ", 1))
	command.Env, command.Stdout, command.Stderr = environment, channel, channel.Stderr()
	input, _ := command.StdinPipe() // it has not started
	go func() {
		_, _ = io.Copy(input, channel)
		_ = input.Close()
	}()
	_ = command.Run() // the client reads what it said
}
