package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/internal/version"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// centreTimeout bounds all the requests together, one of which waits for Postgres.
	centreTimeout = 6 * Timeout
	expiresSoon   = 7 * 24 * time.Hour
	serverLog     = "read the server's log (journalctl -u skerry-server)"
)

// IsCentre reports whether a folder is a server's or a dev's.
func IsCentre(dir string) bool {
	return slices.ContainsFunc([]string{"ca.crt", settings.FileName}, func(name string) bool {
		_, err := os.Stat(filepath.Join(dir, name))
		return err == nil
	})
}

// CentreOptions may all be empty.
type CentreOptions struct {
	// DataDir has the settings, in place of where the command line looks.
	DataDir string
	// NATSMonitor is the URL of an external NATS' monitoring port.
	NATSMonitor string
}

// ExamineCentre checks the centre that the settings name.
func ExamineCentre(ctx context.Context, o CentreOptions) []Finding {
	e := &Exam{Subject: Centre}
	path, err := settings.Locate()
	if o.DataDir != "" {
		path, err = filepath.Join(o.DataDir, settings.FileName), nil
	}
	var config client.Config
	var centre *client.Client
	if err == nil {
		config, err = settings.Open(path)
	}
	if err == nil {
		centre, err = client.New(config)
	}
	if err != nil {
		e.AddAdvice(Fail, "settings", err.Error(), "check the path, and that you may read it; a server writes the file when it starts, and skerry login URL writes yours")
		return e.Findings
	}
	defer centre.Close()
	e.Pass("settings", path)
	if e.Reach(ctx, append([]string{config.Server}, config.Others...), config.Pin) {
		ctx, cancel := context.WithTimeout(ctx, centreTimeout)
		defer cancel()
		e.running(ctx, centre, config.Pin, o)
	} else if dir := filepath.Dir(path); settings.Exists(filepath.Join(dir, "ca.crt")) {
		if !atomicfile.InUse(dir) {
			e.Add(Fail, "process", "no server or dev is running on "+dir, "start it (systemctl start skerry-server); if it stops again, its log says why")
		}
		e.Disk(dir)
	}
	return e.Findings
}

func (e *Exam) running(ctx context.Context, centre *client.Client, pin string, o CentreOptions) {
	identity, err := centre.Identity(ctx)
	if problem, _ := errors.AsType[*schemas.Problem](err); problem != nil && problem.Status < http.StatusInternalServerError {
		e.Add(Fail, "token", "the centre refuses it: "+err.Error(), "check $SKERRY_TOKEN, or have an admin run skerry token create, and give that token to skerry login")
		return
	} else if err != nil {
		e.Add(Fail, "token", "cannot have it checked: "+err.Error(), serverLog)
		return
	}
	if message := "it has the role " + identity.Role; !identity.Expires.IsZero() && time.Until(identity.Expires) < expiresSoon {
		e.Add(Warn, "token", message+", and expires at "+identity.Expires.Local().Format(time.DateTime), "sign in again with skerry login before then")
	} else {
		e.Pass("token", message)
	}
	if own := version.String(); identity.Version == own {
		e.Pass("version", own+", as this program is")
	} else {
		e.Add(Warn, "version", fmt.Sprintf("the centre runs %s, and this program is %s", identity.Version, own), "install the same release on both, the centre first, and restart the server")
	}
	if identity.Role != schemas.RoleAdmin && identity.Role != schemas.RoleOperator {
		e.Add(Skipped, "servers", "the other checks take an operator's token", "ask an operator to run skerry doctor")
		return
	}
	status, err := centre.Status(ctx)
	if err != nil {
		e.Add(Fail, "servers", err.Error(), serverLog)
		return
	}
	e.servers(status)
	if checkup, err := centre.Checkup(ctx); err != nil {
		e.Add(Warn, "machine", "the server does not say how its machine stands: "+err.Error(), serverLog)
	} else {
		e.machine(ctx, checkup, status, pin, o)
	}
	if nodes, err := centre.Nodes(ctx, ""); err != nil {
		e.Add(Fail, "nodes", err.Error(), serverLog)
	} else {
		e.nodes(nodes, status.Version)
	}
	for _, warning := range status.Warnings {
		switch {
		case strings.HasPrefix(warning, "the log is damaged"):
			e.AddAdvice(Fail, "status", warning, serverLog)
		case !strings.HasSuffix(warning, "is down or cut off"): // servers has those
			e.AddAdvice(Warn, "status", warning, "see to that, and look again with skerry status")
		}
	}
}

func (e *Exam) servers(status schemas.Status) {
	up := 0
	for _, server := range status.Servers {
		// Those that have joined are not asked until there are three.
		if server.Up || server.Route != "" && status.Log.Replicas == 1 {
			up++
		} else {
			e.Add(Fail, "servers", "the server at "+server.URL+" is down or cut off", "start it, and check that the servers reach each other's --cluster-listen; stop no other until then")
		}
	}
	if up == len(status.Servers) {
		e.Pass("servers", units.Count(up, "server")+", and "+units.Count(status.Log.Replicas, "replica")+" of the log")
	}
}

// some names the first few.
func some(names []string) string {
	const few = 3
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}

func (e *Exam) nodes(nodes []schemas.Node, centre string) {
	var away, troubled []string
	others := map[string][]string{}
	for _, node := range nodes {
		name, r := node.Site+"/"+node.Name, node.Resource
		if node.State != schemas.NodeReady {
			away = append(away, name)
		} else if r != nil && (r.Trouble != "" || r.Network != nil && r.Network.Mode == schemas.NetworkUnable) {
			troubled = append(troubled, name)
		}
		if r != nil && r.AgentVersion != centre {
			others[r.AgentVersion] = append(others[r.AgentVersion], name)
		}
	}
	if len(nodes) == 0 {
		e.Add(Warn, "nodes", "none has joined", "give skerry-agent --join a token from: skerry token create --role node --site SITE")
	} else if len(away)+len(troubled) == 0 {
		e.Pass("nodes", units.Count(len(nodes), "node")+", all ready")
	}
	if len(away) > 0 {
		e.Add(Warn, "nodes", "out of touch: "+some(away), "run skerry-agent doctor there; for one that is gone for good, skerry node remove SITE/HOST")
	}
	if len(troubled) > 0 {
		e.Add(Warn, "nodes", "in trouble, or unable to isolate tasks: "+some(troubled), "skerry describe node SITE/HOST says why, as does skerry-agent doctor there")
	}
	for _, other := range slices.Sorted(maps.Keys(others)) {
		e.Add(Warn, "version", fmt.Sprintf("the centre runs %s, and these agents %s: %s", centre, other, some(others[other])), "install the same release on all, the centre first")
	}
}
