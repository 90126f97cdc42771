#!/bin/sh
# Becomes the systemd of a machine, as process 1 of new namespaces. It can change neither the real machine's files,
# nor its devices, nor its kernel's settings other than those of its own network.
set -eu
scratch=$1 name=$2 cgroup=$3 hidden=$4
[ $$ = 1 ]

mount -t tmpfs tmpfs "$scratch"
cd "$scratch"
mkdir upper work root
mount -t overlay overlay -o lowerdir=/,upperdir=upper,workdir=work root
cd root
mkdir -p "./$hidden" var/lib/docker
for empty in "./$hidden" root run tmp dev etc/systemd/system lib/systemd/system lib/systemd/system-generators var/lib/apt/lists var/lib/docker; do
	mount -t tmpfs -o mode=755 tmpfs "$empty"
done
chmod 1777 tmp
for device in null zero full random urandom tty; do
	cp -a "/dev/$device" dev/
done
mount -t proc proc proc
mount --bind proc/sys/net proc/sys/net
mount --rbind proc/sys proc/sys
mount -o remount,bind,ro proc/sys
mount -t sysfs -o ro sysfs sys

# systemd keeps to the cgroup that it starts in. Docker gets the real machine's view of them, as it needs the controllers.
mount --bind "$(findmnt -t cgroup2 -no TARGET | head -1)" sys/fs/cgroup
own=sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/$cgroup
mkdir "$own" run/cgroups
echo 0 >"$own/cgroup.procs"
mount --rbind /sys/fs/cgroup run/cgroups

for unit in sysinit.target basic.target multi-user.target sockets.target shutdown.target systemd-journald.socket systemd-journald-dev-log.socket; do
	cp "/lib/systemd/system/$unit" lib/systemd/system/
done
cat >lib/systemd/system/systemd-journald.service <<END
[Unit]
DefaultDependencies=no
[Service]
ExecStart=/lib/systemd/systemd-journald
Sockets=systemd-journald.socket systemd-journald-dev-log.socket
StandardOutput=null
Type=notify
END
mkdir lib/systemd/system/sysinit.target.wants
ln -s ../systemd-journald.service lib/systemd/system/sysinit.target.wants/
printf '[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n' >etc/systemd/journald.conf
cat >lib/systemd/system/docker.service <<END
[Service]
Type=notify
ExecStart=unshare --mount --propagation slave sh -c 'mount --rbind /run/cgroups /sys/fs/cgroup && exec dockerd --cgroup-parent $cgroup --exec-opt native.cgroupdriver=cgroupfs --dns 10.77.0.254 --log-level error'
END

# Image builders leave the first, which keeps packages from starting their services.
rm -rf usr/sbin/policy-rc.d etc/docker/daemon.json etc/apt/apt.conf.d/* etc/hosts etc/hostname etc/resolv.conf etc/machine-id
echo "127.0.0.1 localhost $name" >etc/hosts
echo "$name" >etc/hostname
touch etc/resolv.conf
mkdir old
pivot_root . old
umount -l /old
exec env -i container=test /lib/systemd/systemd --unit=multi-user.target --log-target=journal
