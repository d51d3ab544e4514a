#!/usr/bin/env bash
# Makes a small Docker image for a long-lived sandbox, on a machine with no registry: BusyBox, the user app,
# and each further file, folder or Debian package with the libraries that it needs.
#
#   ci/box-image.sh NAME [PATH|PACKAGE...]
set -euo pipefail

name=${1:?usage: ci/box-image.sh NAME [PATH|PACKAGE...]}
shift
exec 9>>"/var/tmp/sandproof-box-image-$UID.lock"
flock 9
docker image inspect "$name" >/dev/null 2>&1 && exit

umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p root/{bin,usr/bin,etc,home/app,run/sshd}
install -d -m 1777 root/tmp root/var/tmp
cp "$(command -v busybox)" root/bin
busybox --list | grep -vx busybox | xargs -I{} ln -s busybox root/bin/{}
# inspect_ai runs it by this path.
ln -s /bin/busybox root/usr/bin/timeout
printf '%s\n' root:x:0:0::/:/bin/sh 'app:*:1000:1000::/home/app:/bin/sh' 'sshd:*:100:65534::/:/bin/false' >root/etc/passwd
printf '%s\n' root:x:0: app:x:1000: >root/etc/group
for more in "$@"; do
  if [[ $more == /* ]]; then
    cp --parents --recursive --dereference "$more" root
  else
    apt-get download -qq "$more" 2>/dev/null
    dpkg --extract "$more"_*.deb root
  fi
done
rm -rf root/usr/share
{ find root -type f \( -executable -o -name '*.so' \) -exec ldd {} + 2>/dev/null || true; } |
  { grep -oP '^\t(\S+ => )?\K/\S+' || true; } | sort -u | xargs --no-run-if-empty cp --parents --dereference --target-directory root
tar -C root --owner 0 --group 0 --exclude ./home/app -cf image.tar .
tar -C root --owner 1000 --group 1000 -rf image.tar ./home/app
docker import --change 'ENV PATH=/bin:/usr/bin' --change 'WORKDIR /home/app' image.tar "$name" >/dev/null
