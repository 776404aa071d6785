#!/usr/bin/env bash
# Runs `./dev test` in a Debian 13 of its own, which it installs in FOLDER. It takes root, by sudo.
# usage: debian13.sh FOLDER [CTEST_ARG...]
set -euo pipefail
((EUID == 0)) || exec sudo "$0" "$@"
root=$1
shift
source=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

if [[ ! -d $root/build ]]; then
  debootstrap --variant=minbase trixie "$root"
  mkdir "$root/build"
fi
cp --remove-destination /etc/resolv.conf "$root/etc"
[[ -d $source/build ]] || install -d -o "${SUDO_UID-0}" "$source/build"

# Not a chroot, in which the tests could make no namespaces.
bwrap --bind "$root" / --dev /dev --proc /proc --ro-bind /sys /sys --unshare-pid --die-with-parent \
  --ro-bind "$source" /src --bind "$root/build" /src/build \
  --unsetenv TMPDIR --setenv PATH /usr/sbin:/usr/bin --setenv HOME /root --setenv LC_ALL C.UTF-8 \
  /src/dev test "$@"
