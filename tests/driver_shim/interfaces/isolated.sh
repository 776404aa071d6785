#!/usr/bin/env bash
# Runs a command in a network namespace of its own, whose default routes lead into a cable that ends
# nowhere. Then prints how many frames went into the cable. Exits with 77 if it cannot set that up.
set -euo pipefail
PATH=$PATH:/usr/sbin
if [[ $1 != --inside ]]; then
  unshare -rn ip link add type veth || exit 77
  exec unshare -rn "$0" --inside "$@"
fi
shift
ip link set lo up
ip link add machine0 type veth peer name far0
# With no ARP, no multicast and no address of its own making, Linux sends nothing unasked.
for end in machine0 far0; do ip link set "$end" arp off multicast off addrgenmode none; done
for end in machine0 far0; do ip link set "$end" up; done
ip address add 203.0.113.1/24 dev machine0
ip address add 2001:db8::1/64 dev machine0 nodad
ip route add default via 203.0.113.2
ip -6 route add default via 2001:db8::2
"$@"
awk '$1 == "machine0:" { print $11, "frames left the machine" }' /proc/net/dev
