package docker

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/versions"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

var password = schemas.SecretValue{Secret: "db", Version: "1", Key: "password"}

func scripted(script string, setup schemas.Setup, volumes ...schemas.TaskVolume) runtimes.Task {
	return runtimes.Task{
		ID:       "t-" + strings.ToLower(rand.Text()),
		Template: schemas.Template{Tenant: "acme", App: "web", Image: testhost.Busybox, Command: []string{"sh", "-c", "exec 2>&1; " + script}, Setup: &setup, Volumes: volumes},
		Supply: func(context.Context) (runtimes.Supplies, error) {
			return runtimes.Supplies{Secrets: runtimes.Secrets{password: []byte("hunter2")}}, nil
		},
	}
}

// prints runs a task to its end, checks its output, and removes it.
func prints(t *testing.T, r *Runtime, task runtimes.Task, want string) {
	t.Helper()
	id, err := r.Start(t.Context(), task)
	if err != nil {
		t.Fatal(err)
	}
	var output bytes.Buffer
	err = r.Logs(t.Context(), id, -1, true, &output)
	if _, removeErr := r.Remove(t.Context(), id, time.Minute); errors.Join(err, removeErr) != nil || strings.Join(strings.Fields(output.String()), " ") != want {
		t.Errorf("it printed %q, %v, %v\nwant %q", &output, err, removeErr, want)
	}
}

func refuses(t *testing.T, r *Runtime, task runtimes.Task, want string) {
	t.Helper()
	id, err := r.Start(t.Context(), task)
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("Start() = %v; want %q", err, want)
	}
	if details, _ := r.inspect(t.Context(), containerName(task.ID, "")); details != nil {
		id = details.ID
	}
	_, _ = r.Remove(t.Context(), id, 0)
}

func mounts(specs ...string) (list []schemas.VolumeMount) {
	for _, spec := range specs {
		source, target, _ := strings.Cut(spec, ":")
		name, sub, _ := strings.Cut(source, "/")
		target, readOnly := strings.CutSuffix(target, ":ro")
		list = append(list, schemas.VolumeMount{Name: name, SubPath: sub, MountPath: target, ReadOnly: readOnly})
	}
	return list
}

func TestWhatAContainerIsGiven(t *testing.T) {
	host := testhost.NewHost(t)
	r := open(t, host.Socket, owner)
	user := schemas.SecurityContext{RunAsUser: new(1000), FSGroup: new(2000)}
	files := schemas.TaskVolume{Name: "conf", Kind: schemas.VolumeFiles, Files: []schemas.File{
		{Path: "deep/app.conf", Mode: 0o644, Data: []byte("plain ")}, {Path: "password", Mode: 0o400, Secret: &password},
	}}

	t.Run("files have modes and a group, and are read-only", func(t *testing.T) {
		prints(t, r, scripted(`cat /conf/in/side/deep/app.conf /conf/one; echo; stat -c '%a %g' /conf/password; ls /none`,
			schemas.Setup{Security: user, Mounts: mounts("conf:/conf", "conf/password:/conf/one", "conf:/conf/in/side", "conf/absent:/none")}, files), "plain hunter2 440 2000")
		prints(t, r, scripted(`for f in /conf/new /one; do touch $f 2>&- || echo refused; done; stat -c %a /one`,
			schemas.Setup{Mounts: mounts("conf:/conf", "conf/password:/one")}, files), "refused refused 400")
		huge := schemas.TaskVolume{Name: "conf", Kind: schemas.VolumeFiles, Files: []schemas.File{{Path: "f", Data: make([]byte, maxFileBytes+1)}}}
		refuses(t, r, scripted("", schemas.Setup{Mounts: mounts("conf:/conf")}, huge), "more than 8 MiB")
		if root, err := os.Stat(host.Docker("info", "--format", "{{.DockerRootDir}}")); err != nil || root.Mode()&0o007 != 0 {
			t.Errorf("other users can enter the engine's folder: %+v, %v", root, err)
		}
	})
	t.Run("any user can write to a new volume, and only a lasting one lasts", func(t *testing.T) {
		volumes := []schemas.TaskVolume{
			{Name: "a", Kind: schemas.VolumeEmpty}, {Name: "b", Kind: schemas.VolumeMemory, SizeBytes: 1 << 20}, {Name: "c", Kind: schemas.VolumeClaim, Source: "shared"},
		}
		script := `for d in a b c; do echo >>/$d/n; wc -l </$d/n; done; stat -c %g /a/n; df /b | awk 'END {print $1, $2}'`
		all := mounts("a:/a", "b:/b", "c:/c")
		prints(t, r, scripted(script, schemas.Setup{Security: schemas.SecurityContext{RunAsUser: new(1000)}, Mounts: all}, volumes...), "1 1 1 0 tmpfs 1024")
		prints(t, r, scripted(script, schemas.Setup{Security: user, Mounts: all}, volumes...), "1 1 2 2000 tmpfs 1024")
		part := scripted("echo >/c/inner; ls /c", schemas.Setup{Mounts: mounts("c/sub:/c")}, volumes[2])
		if versions.LessThan(r.engine.ClientVersion(), subPathVersion) {
			refuses(t, r, part, "needs Docker 26")
		} else {
			prints(t, r, part, "inner")
		}
	})
	t.Run("a lasting volume that was made and never readied is readied, and one in use is left alone", func(t *testing.T) {
		id := schemas.VolumeID{Tenant: "acme", Name: "half"}
		claim := schemas.TaskVolume{Name: "v", Kind: schemas.VolumeClaim, Source: id.Name}
		host.Docker("volume", "create", r.lastingName(id))
		prints(t, r, scripted("touch /v/x; stat -c '%a %g' /v", schemas.Setup{Security: user, Mounts: mounts("v:/v")}, claim), "2777 2000")
		prints(t, r, scripted("chown 0:0 /v; chmod 755 /v; chmod g-s /v", schemas.Setup{Mounts: mounts("v:/v")}, claim), "")
		prints(t, r, scripted("stat -c '%a %g' /v", schemas.Setup{Security: user, Mounts: mounts("v:/v")}, claim), "755 0")
		if err := r.RemoveVolume(t.Context(), id); err != nil {
			t.Error(err)
		}
	})
	t.Run("a host path must be of its type", func(t *testing.T) {
		dir := t.TempDir()
		if err := os.Symlink(t.TempDir(), filepath.Join(dir, "link")); err != nil {
			t.Fatal(err)
		}
		at := func(name, path, kind string) schemas.TaskVolume {
			return schemas.TaskVolume{Name: name, Kind: schemas.VolumeHost, Source: filepath.Join(dir, path), HostType: kind}
		}
		prints(t, r, scripted("echo made >/f; echo >/d/x; ls /all /all/d; touch /all/y 2>&- || cat /all/f", schemas.Setup{Mounts: mounts("f:/f", "d:/d", "all:/all:ro", "all/sub:/s")},
			at("f", "f", "FileOrCreate"), at("d", "d", "DirectoryOrCreate"), at("all", "", "Directory")), "/all: d f link sub /all/d: x made")
		refuses(t, r, scripted("", schemas.Setup{Mounts: mounts("f:/f")}, at("f", "d", "File")), "is not of the type File")
		refuses(t, r, scripted("", schemas.Setup{Mounts: mounts("f:/f")}, at("f", "absent", "Directory")), "does not exist")
		refuses(t, r, scripted("", schemas.Setup{Mounts: mounts("all/link/x:/f")}, at("all", "", "")), "symbolic link")
	})
	t.Run("security, devices and limits", func(t *testing.T) {
		task := scripted(`id -u; id -G; pwd; hostname; echo $P; awk '/^(CapBnd|NoNewPrivs)/ {print $2}' /proc/self/status; touch /tmp/x 2>&- || head -c3 /dev/mine | wc -c`, schemas.Setup{
			WorkingDir: "/bin", Limits: &schemas.Resources{CPUMillis: 4_000_000}, SecretEnv: map[string]schemas.SecretValue{"P": password},
			Devices: []schemas.Device{{HostPath: "/dev/zero", ContainerPath: "/dev/mine"}},
			Security: schemas.SecurityContext{
				RunAsUser: new(7), RunAsGroup: new(8), SupplementalGroups: []int{9}, RunAsNonRoot: true, ReadOnlyRootFilesystem: true, AllowPrivilegeEscalation: new(false),
				Capabilities: schemas.Capabilities{Drop: []string{"ALL"}, Add: []string{"CHOWN"}},
			},
		})
		task.Template.Hostname, task.Env = "web-$(SKERRY_REPLICA)", []string{"SKERRY_REPLICA=4"}
		prints(t, r, task, "7 8 9 /bin web-4 hunter2 0000000000000001 1 3")
		refuses(t, r, scripted("", schemas.Setup{Security: schemas.SecurityContext{RunAsNonRoot: true}, Mounts: mounts("conf:/conf")}, files), "would run as root")
		task.Template.Command = []string{"/no/$(P)"}
		refuses(t, r, task, `"/no/$(P)", cannot be started`)
	})
	t.Run("the host's network", func(t *testing.T) {
		task := scripted("echo $PORT_HTTP; ip -o addr | grep -c "+host.Address+"/", schemas.Setup{})
		task.Template.HostNetwork, task.Template.Ports, task.HostPorts = true, []schemas.Port{{Name: "http"}}, []int{21500}
		prints(t, r, task, "21500 1")
	})
	t.Run("only lasting volumes are left, even of a container that vanished", func(t *testing.T) {
		id, err := r.Start(t.Context(), scripted("", schemas.Setup{Mounts: mounts("conf:/conf")}, files))
		if err != nil {
			t.Fatal(err)
		}
		go r.Watch(t.Context(), func() {})
		host.Docker("rm", "-f", id)
		await.True(t, "the others have gone", func() (bool, string) {
			left := host.Docker("volume", "ls", "-q") + host.Docker("ps", "-aq")
			return left == r.lastingName(schemas.VolumeID{Tenant: "acme", Name: "shared"}), left
		})
	})
}
