package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
)

func TestAFullDiskLosesTheLeastRecentlyUsedOfSkerrysOwnImages(t *testing.T) {
	f, disk := startCentre(t, "--postgres", "off", "--offer-every", "300ms"), t.TempDir()
	testhost.Run(t, exec.Command("mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", disk))
	t.Cleanup(func() { _ = exec.Command("umount", "--recursive", "--lazy", disk).Run() })
	host, registry := testhost.NewHost(t, "--data-root", disk+"/docker"), testhost.NewRegistry(t)
	for _, name := range []string{"stranger", "borrowed", "older", "newer", "held", "running"} {
		ballast := map[string][]byte{"name": []byte(name)}
		if name == "older" || name == "newer" {
			ballast["ballast"] = make([]byte, 20<<20)
		}
		host.Publish(registry+"/"+name+":1", ballast)
	}
	host.Docker("pull", registry+"/stranger:1")
	a := f.join(host, "a", host.Socket)
	f.skerry("image", "pull", registry+"/held:1")
	for _, name := range []string{"borrowed", "older", "newer", "running"} {
		task := f.deploy("web", strings.Replace(idle, testhost.Busybox, registry+"/"+name+":1", 1))[0]
		if name == "borrowed" {
			host.Docker("create", host.Docker("inspect", "--format", "{{.Image}}", task.RuntimeID), "true")
		}
	}
	a.Stop() // what is its own outlasts the agent
	a.start()

	fill := func(percent uint64) {
		var fs syscall.Statfs_t
		err := syscall.Statfs(disk, &fs)
		if err == nil {
			err = os.WriteFile(disk+"/"+rand.Text(), make([]byte, (fs.Blocks*percent/100-(fs.Blocks-fs.Bfree))*uint64(fs.Bsize)), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	left := func(want ...string) {
		t.Helper()
		await.True(t, fmt.Sprint("the images are ", want), func() (bool, []string) {
			names := strings.Fields(strings.ReplaceAll(host.Docker("images", "--format", "{{.Repository}}"), registry+"/", ""))
			slices.Sort(names)
			return slices.Equal(slices.Compact(names), want), names
		})
	}
	fill(87)
	a.awaitLog("removed an unused image")
	f.skerry("top") // this takes longer than the rest of the pass
	left("borrowed", "held", "local/busybox", "newer", "running", "skerry.invalid/holder", "stranger")
	fill(98)
	a.awaitLog("no unused image of this node's is left")
	left("borrowed", "held", "local/busybox", "running", "skerry.invalid/holder", "stranger")
}
