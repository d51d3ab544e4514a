#!/usr/bin/env bash
# Fetches the cluster's programs and packs its two images. Packages are only unpacked, so the
# machine's own containerd is not replaced.
# shellcheck source=ci/cluster/common.sh
source "$(dirname "$0")/common.sh"

# pack NAME TAG COMMAND: the folder NAME becomes NAME.tar, a Docker archive. COMMAND is JSON.
pack() {
  tar --create --file layer.tar --directory "$1" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner .
  printf '{"os":"linux","architecture":"%s","config":{"Env":["PATH=/bin"],"Cmd":%s},%s}' \
    "$(dpkg --print-architecture)" "$3" \
    "\"rootfs\":{\"type\":\"layers\",\"diff_ids\":[\"sha256:$(sha256sum layer.tar | head -c 64)\"]}" >config.json
  printf '[{"RepoTags":["%s:%s"],"Config":"config.json","Layers":["layer.tar"]}]' "$1" "$2" >manifest.json
  tar --create --file "$1.tar" --remove-files manifest.json config.json layer.tar
}

# A change to this script installs afresh.
stamp=$(sha256sum <"$0")
[[ $(cat "$tools/stamp" 2>/dev/null) != "$stamp" ]] || exit 0
umask 022
rm -rf "$tools"
mkdir -p "$tools"/{bin,client}
cd "$tools"

micromamba create --quiet --yes --prefix "$tools/conda" --channel conda-forge \
  etcd kubernetes-{client,node,server}=1.34.3
apt-get download -qq -o APT::Sandbox::User=root \
  busybox-static catatonit containerd containernetworking-plugins runc runsc
for package in *.deb; do dpkg --extract "$package" debian; done
rm ./*.deb
ln -s "$tools"/conda/bin/{etcd,kube*} "$tools"/debian/usr/{bin/{containerd*,ctr,runsc},sbin/runc} bin/
ln -s "$tools/conda/bin/kubectl" client/
find debian -type f -name catatonit -perm -u+x -exec cp {} bin/ \;

install -D bin/catatonit pause/pause
pack pause local '["/pause","-P"]'

mkdir -p workload/{bin,etc}
mkdir -m 1777 workload/tmp
find debian -type f -path '*/bin/busybox' -exec cp {} workload/bin/ \;
workload/bin/busybox --list | grep -vx busybox | xargs -I {} ln -s busybox workload/bin/{}
printf 'root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n' >workload/etc/passwd
printf 'root:x:0:\nnogroup:x:65534:\n' >workload/etc/group
pack workload test '["/bin/sh"]'

echo "$stamp" >stamp
