package gitfetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxComplaintBytes = 1024
	// partingTime is how long the server has to say why it has ended, or to hear that nothing is wanted.
	partingTime = time.Second
)

type sshSession struct {
	conn net.Conn
	in   io.WriteCloser
	out  io.Reader
	// complaint gets the start of the command's standard error, once that has ended.
	complaint chan string
	asked     bool
}

func (r *Remote) openSSH(ctx context.Context) (session, error) {
	key, err := ssh.ParsePrivateKey(r.Secret[schemas.GitKeyPrivateKey])
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked {
		return nil, errors.New("the Secret's " + schemas.GitKeyPrivateKey + " has a passphrase; give a key that has none")
	} else if err != nil {
		return nil, errors.New("the source's Secret has no private key under " + schemas.GitKeyPrivateKey + "; add one as ssh-keygen writes it")
	}
	known, err := r.knownHosts()
	if err != nil {
		return nil, err
	}
	address := net.JoinHostPort(r.URL.Hostname(), cmp.Or(r.URL.Port(), "22"))
	conn, err := r.guard().Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	user := cmp.Or(r.URL.User.Username(), "git")
	client, channels, requests, err := ssh.NewClientConn(conn, address, &ssh.ClientConfig{
		User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyAlgorithms: known.HostKeyAlgorithms(address), HostKeyCallback: showingKey(known.HostKeyCallback()),
	})
	if err != nil && strings.Contains(err.Error(), "unable to authenticate") {
		return nil, fmt.Errorf("%s does not let %.80q in with the key %s; add its public half there, as a deploy key", r.URL.Host, user, ssh.FingerprintSHA256(key.PublicKey()))
	} else if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	command, err := ssh.NewClient(client, channels, requests).NewSession()
	if err != nil {
		return nil, err
	}
	// These fail only once the command has started.
	s := &sshSession{conn: conn, complaint: make(chan string, 1)}
	s.in, _ = command.StdinPipe()
	s.out, _ = command.StdoutPipe()
	complaints, _ := command.StderrPipe()
	go func() {
		text, _ := io.ReadAll(io.LimitReader(complaints, maxComplaintBytes))
		s.complaint <- strings.TrimSpace(string(text))
		_, _ = io.Copy(io.Discard, complaints)
	}()
	path := r.URL.Path
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	return s, command.Start(uploadPack + " '" + strings.NewReplacer("'", `'\''`, "!", `'\!'`).Replace(path) + "'")
}

// knownHosts goes by way of a file, as the library reads nothing else. It holds only public keys.
func (r *Remote) knownHosts() (*knownhosts.HostKeyDB, error) {
	file, err := r.scratch()
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(file.Name()) }()
	_, err = file.Write(r.Secret[schemas.GitKeyKnownHosts])
	if errors.Join(err, file.Close()) != nil {
		return nil, errNoRoom
	}
	known, err := knownhosts.NewDB(file.Name())
	if err != nil {
		cause := strings.ReplaceAll(strings.TrimPrefix(err.Error(), "knownhosts: "), file.Name(), schemas.GitKeyKnownHosts)
		return nil, fmt.Errorf("the source's Secret cannot be used (%s); write %s as ssh-keyscan prints it", cause, schemas.GitKeyKnownHosts)
	}
	return known, nil
}

func showingKey(check ssh.HostKeyCallback) ssh.HostKeyCallback {
	return func(host string, address net.Addr, key ssh.PublicKey) error {
		err := check(host, address, key)
		if err == nil {
			return nil
		}
		problem := "is not in the Secret's " + schemas.GitKeyKnownHosts
		if !knownhosts.IsHostUnknown(err) {
			problem = "is not the one that the Secret's " + schemas.GitKeyKnownHosts + " trusts for it, so another server may be posing as it"
		}
		return fmt.Errorf("the host key of %s, %s, %s; if you are sure of that key, add this line:\n%s",
			host, ssh.FingerprintSHA256(key), problem, knownhosts.Line([]string{host}, key))
	}
}

func (s *sshSession) refs() (io.Reader, error) { return s.out, nil }

func (s *sshSession) pack(request []byte) (io.Reader, error) {
	s.asked = true
	_, err := s.in.Write(request)
	return s.out, err
}

func (s *sshSession) close(err error) error {
	defer func() { _ = s.conn.Close() }()
	_ = s.conn.SetDeadline(time.Now().Add(partingTime))
	if !s.asked {
		_, _ = s.in.Write(pktline.FlushPkt) // or else the server logs a client that hung up
	}
	_ = s.in.Close()
	if said := <-s.complaint; said != "" && errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the server says %.300q; check spec.url, and that the source's key may read the repository", said)
	}
	return err
}
