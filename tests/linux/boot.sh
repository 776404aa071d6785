#!/usr/bin/env bash
# Runs a program on Debian's kernel under QEMU, with a Soft-RoCE device named hbl_0 and no network.
# The program's user is not root. Prints its output, and exits with its status.
# Usage: boot.sh KERNEL_FOLDER PROGRAM [ARG...]
# The kernel is downloaded into KERNEL_FOLDER, once.
set -euo pipefail
umask 022
PATH=$PATH:/usr/sbin
kernel=$(realpath -m "$1") program=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

if [[ ! -d $kernel ]]; then
  package=$(apt-cache depends linux-image-amd64 | awk '$1 == "Depends:" { print $2 }')
  (cd "$work" && apt-get download -qq "$package" && dpkg -x ./*.deb unpacked) >&2
  [[ -d $work/unpacked/lib ]] || ln -s usr/lib "$work/unpacked/lib"  # Debian 13
  depmod -b "$work/unpacked" "${package#linux-image-}"
  mv "$work/unpacked" "$kernel"
fi
version=$(ls "$kernel/lib/modules")

root=$work/root
mkdir -p "$root"/{boot,dev,etc,job,proc,sys,tmp,usr} "$work/job"
for folder in bin sbin lib lib64; do ln -s "usr/$folder" "$root/$folder"; done
cp -a /etc/{libibverbs.d,alternatives,ld.so.cache} "$root/etc"
cp /bin/busybox "$root/boot"
modprobe -d "$kernel" -S "$version" --show-depends -a \
  virtio_pci 9pnet_virtio 9p dummy crc32_generic rdma_rxe rdma_ucm |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >"$work/modules"
xargs cp -t "$root/boot" <"$work/modules"
xargs -n 1 basename <"$work/modules" >"$root/boot/modules"
install -m 755 "$program" "$work/job/program"

cat >"$root/init" <<END
#!/boot/busybox sh
b=/boot/busybox
\$b mount -t proc proc /proc
\$b mount -t sysfs sysfs /sys
\$b mount -t devtmpfs dev /dev
\$b mount -t tmpfs tmp /tmp
for module in \$(\$b cat /boot/modules); do \$b insmod /boot/\$module; done
\$b mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 usr /usr
\$b mount -t 9p -o trans=virtio job /job
\$b ip link set lo up
\$b ip link set dummy0 mtu 9000 up
\$b ip address add 198.18.0.1/24 dev dummy0
/usr/bin/rdma link add hbl_0 type rxe netdev dummy0
ulimit -l unlimited
cd /tmp
PATH=/usr/bin /usr/bin/setpriv --reuid 65534 --regid 65534 --clear-groups \\
  /job/program ${*@Q} >/job/output
echo \$? >/job/status
\$b poweroff -f
END
chmod +x "$root/init"
(cd "$root" && find . | cpio -o -H newc --quiet) >"$work/initramfs"

# The job's folder is shared by a PCI Express function behind a root port, as a card is.
qemu-system-x86_64 -machine q35 -accel tcg -cpu max -m 512 -nodefaults -nic none -display none \
  -no-reboot -serial "file:$work/console" -kernel "$kernel/boot/vmlinuz-$version" \
  -initrd "$work/initramfs" -append 'console=ttyS0 quiet panic=-1 mitigations=off' \
  -virtfs local,path=/usr,mount_tag=usr,security_model=none,readonly=on,multidevs=remap \
  -fsdev "local,id=job,path=$work/job,security_model=none" -device pcie-root-port,id=slot1,chassis=1 \
  -device virtio-9p-pci,fsdev=job,mount_tag=job,bus=slot1 </dev/null

if [[ ! -s $work/job/status ]]; then
  cat "$work/console" "$work/job/output" >&2
  exit 125
fi
cat "$work/console" >&2
cat "$work/job/output"
exit "$(<"$work/job/status")"
