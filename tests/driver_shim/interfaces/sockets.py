"""TCP and UDP on the cards' addresses. The expected values are what Linux gives for addresses that
a machine really has. With --join, the process is in lockstep."""
import ctypes
import errno
import os
import select
import socket
import struct
import sys
import unittest
from socket import AF_INET, AF_INET6, SOCK_DGRAM, SOCK_STREAM, SOL_SOCKET

FIRST, SECOND = 'enp25s0', 'enp51s0'
# For each kind of address: the family, the wildcard, and an address on each card.
KINDS = [(AF_INET, '0.0.0.0', '198.18.0.1', '198.18.1.1'),
         (AF_INET6, '::', '2001:2::c612:1', '2001:2::c612:101'),
         (AF_INET6, '::', 'fe80::ff:fe00:0', 'fe80::ff:fe00:100')]
OUTSIDE = '203.0.113.2'  # the gateway that isolated.sh pretends to have


def name(address, port):
    if not address.startswith('fe80'):
        return address, port
    return address, port, 0, socket.if_nametoindex(FIRST if address.endswith(':0') else SECOND)


def bare(endpoint):
    return endpoint[0].split('%')[0], endpoint[1]


class Sockets(unittest.TestCase):
    def new(self, family, kind, address=None, port=0):
        made = socket.socket(family, kind)
        self.addCleanup(made.close)
        made.settimeout(20)
        if address is not None:
            made.bind(name(address, port))
        return made

    def fails(self, error, action, *arguments):
        with self.assertRaises(OSError) as caught:
            action(*arguments)
        self.assertEqual(errno.errorcode[caught.exception.errno], errno.errorcode[error])

    def ways(self, kind, first_port):
        """A server and a client, bound in every way, with the address that each should have."""
        for family, wildcard, near, far in KINDS:
            for bound in far, wildcard:
                for fixed in True, False:
                    for source in near, None:
                        first_port += 1
                        server = self.new(family, kind, bound, first_port if fixed else 0)
                        self.assertEqual(bare(server.getsockname())[0], bound)
                        port = first_port if fixed else server.getsockname()[1]
                        yield server, self.new(family, kind, source), (far, port), source or far

    def test_tcp_has_the_names_that_were_asked_for(self):
        for server, client, target, source in self.ways(SOCK_STREAM, 7000):
            server.listen()
            client.connect(name(*target))
            accepted, peer = server.accept()
            with accepted:
                client.sendall(b'hello')
                self.assertEqual(accepted.recv(9), b'hello')
                self.assertEqual(bare(peer), (source, client.getsockname()[1]))
                self.assertEqual(bare(peer), bare(client.getsockname()))
                self.assertEqual(bare(accepted.getsockname()), target)
                self.assertEqual(bare(client.getpeername()), target)

    def test_udp_is_answered(self):
        for connected in False, True:
            for server, client, target, source in self.ways(SOCK_DGRAM, 7100 + 50 * connected):
                if connected:
                    client.connect(name(*target))
                    self.assertEqual(bare(client.getpeername()), target)
                    self.assertEqual(bare(client.getsockname())[0], source)
                    client.send(b'ping')
                else:
                    client.sendto(b'ping', name(*target))
                data, peer = server.recvfrom(9)
                self.assertEqual((data, bare(peer)), (b'ping', (source, client.getsockname()[1])))
                server.sendmsg([b'po', b'ng'], [], 0, peer)
                data, _, _, peer = client.recvmsg(9)
                self.assertEqual((data, peer[1]), (b'pong', target[1]))
                self.assertIn(bare(peer)[0], (target[0], source))

    def test_two_cards_have_one_port_number(self):
        for family, wildcard, near, far in KINDS:
            servers = [self.new(family, SOCK_DGRAM, address, 7200) for address in (near, far)]
            client = self.new(family, SOCK_DGRAM)
            for address in far, near:
                client.sendto(address.encode(), name(address, 7200))
            self.assertEqual([one.recv(99).decode() for one in servers], [near, far])
            for address in near, wildcard:
                self.fails(errno.EADDRINUSE, self.new, family, SOCK_DGRAM, address, 7200)
            self.doCleanups()

    def test_udp_connects_before_its_receiver_binds(self):
        for family, _, _, far in KINDS:
            client = self.new(family, SOCK_DGRAM)
            client.connect(name(far, 7201))
            client.send(b'early')
            self.fails(errno.ECONNREFUSED, client.recv, 9)
            server = self.new(family, SOCK_DGRAM, far, 7201)
            client.send(b'late')
            self.assertEqual(server.recv(9), b'late')
            self.doCleanups()

    def test_a_listener_takes_only_its_own_address(self):
        for family, _, near, far in KINDS:
            self.new(family, SOCK_STREAM, near, 7202).listen()
            self.fails(errno.ECONNREFUSED, self.new(family, SOCK_STREAM).connect, name(far, 7202))

    def test_an_address_that_no_port_has(self):
        for family, address in (AF_INET, '198.19.7.7'), (AF_INET6, '2001:2::7'), (
                AF_INET6, '::ffff:198.19.7.7'):
            for kind in SOCK_STREAM, SOCK_DGRAM:
                self.fails(errno.EADDRNOTAVAIL, self.new, family, kind, address)
                self.fails(errno.EHOSTUNREACH, self.new(family, kind).connect, (address, 7))
            self.fails(errno.EHOSTUNREACH, self.new(family, SOCK_DGRAM).sendto, b'x', (address, 7))

    def test_unusual_ways_to_name_a_receiver(self):
        libc = ctypes.CDLL(None)
        server = self.new(AF_INET, SOCK_DGRAM, '198.18.1.1', 7203)
        for family, named in (AF_INET, socket.AF_UNSPEC), (AF_INET6, AF_INET):
            target = struct.pack('H', named) + struct.pack('!H4B8x', 7203, 198, 18, 1, 1)
            self.assertEqual(
                libc.sendto(self.new(family, SOCK_DGRAM).fileno(), b'x', 1, 0, target, 16), 1)
            self.assertEqual(server.recv(9), b'x')
        data, address = ctypes.create_string_buffer(b'many'), ctypes.create_string_buffer(target)
        piece = ctypes.create_string_buffer(struct.pack('PN', ctypes.addressof(data), 4))
        messages = ctypes.create_string_buffer(2 * struct.pack(
            'PIPN32x', ctypes.addressof(address), 16, ctypes.addressof(piece), 1))
        client = self.new(AF_INET, SOCK_DGRAM, '198.18.0.2', 7204)
        self.assertEqual(libc.sendmmsg(client.fileno(), messages, 2, 0), 2)
        self.assertEqual(server.recv(9), b'many')
        self.assertEqual(libc.recvmmsg(server.fileno(), messages, 1, 0, None), 1)
        self.assertEqual(struct.unpack('!2xH4B', address.raw[:8]), (7204, 198, 18, 0, 2))

    def test_what_is_not_simulated_is_refused(self):
        self.fails(errno.EOPNOTSUPP, self.new(AF_INET, SOCK_STREAM).sendto, b'x',
                   socket.MSG_FASTOPEN, ('198.18.0.1', 7))
        for kind, protocol in (socket.SOCK_RAW, socket.IPPROTO_UDP), (SOCK_STREAM, 262):  # MPTCP
            try:
                other = socket.socket(AF_INET, kind, protocol)
            except OSError:
                continue  # this machine cannot leak that way
            with other:
                self.fails(errno.EADDRNOTAVAIL, other.bind, ('198.18.0.1', 0))
                self.fails(errno.ENETUNREACH, other.connect, ('198.18.0.1', 7))
                self.fails(errno.ENETUNREACH, other.sendto, bytes(8), ('198.18.0.1', 7))

    def test_a_socket_on_a_card_reaches_only_this_machine(self):
        server = self.new(AF_INET, SOCK_DGRAM, '198.18.1.1', 7205)
        by_device = self.new(AF_INET, SOCK_DGRAM)
        by_device.setsockopt(SOL_SOCKET, socket.SO_BINDTODEVICE, FIRST.encode())
        self.assertEqual(by_device.getsockopt(SOL_SOCKET, socket.SO_BINDTODEVICE, 16), b'enp25s0\0')
        for client in by_device, self.new(AF_INET, SOCK_DGRAM, '198.18.0.1'):
            client.sendto(b'near', ('198.18.1.1', 7205))
            self.assertEqual(server.recv(9), b'near')
            self.fails(errno.ENETUNREACH, client.connect, (OUTSIDE, 7))
            self.fails(errno.ENETUNREACH, client.sendto, b'far', (OUTSIDE, 7))

    def test_a_socket_on_the_machines_interface_reaches_no_card(self):
        target, index = ('198.18.1.1', 7206), socket.if_nametoindex('machine0')
        for kind in SOCK_STREAM, SOCK_DGRAM:
            pinned = self.new(AF_INET, kind)
            pinned.setsockopt(SOL_SOCKET, socket.SO_BINDTODEVICE, b'machine0')
            self.fails(errno.EHOSTUNREACH, pinned.connect, target)
        self.fails(errno.EHOSTUNREACH, pinned.sendto, b'x', target)
        ip_pktinfo = 8
        self.fails(errno.EHOSTUNREACH, self.new(AF_INET, SOCK_DGRAM).sendmsg, [b'x'],
                   [(socket.IPPROTO_IP, ip_pktinfo, struct.pack('i8x', index))], 0, target)
        on_card = self.new(AF_INET6, SOCK_DGRAM, '2001:2::c612:1')
        self.fails(errno.ENETUNREACH, on_card.sendto, b'x', ('ff05::2', 7))

    def test_netlink_is_ready_until_its_answer_is_read(self):
        get_links, new_link, done, request_dump = 18, 16, 3, 0x301
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as route:
            route.send(struct.pack('IHHII16x', 32, get_links, request_dump, 9, 0))
            indices, kind = [], new_link
            while kind != done:
                self.assertTrue(select.select([route], [], [], 0)[0])
                datagram = route.recv(1 << 15)
                while datagram:
                    size, kind, _, sequence, port = struct.unpack_from('IHHII', datagram)
                    self.assertEqual((sequence, port), (9, route.getsockname()[0]))
                    if kind == new_link:
                        indices += struct.unpack_from('i', datagram, 20)
                    datagram = datagram[size:]
            self.assertFalse(select.select([route], [], [], 0)[0])
        names = [socket.if_indextoname(index) for index in indices]
        self.assertEqual(names[0], 'lo')
        self.assertCountEqual([one for one in names if one.startswith((FIRST, SECOND))], [
            card + (f'd{port}' if port else '') for card in (FIRST, SECOND) for port in range(24)])

    def test_getaddrinfo_knows_the_interfaces(self):
        found = socket.getaddrinfo('fe80::ff:fe00:100%' + SECOND, 7, flags=socket.AI_ADDRCONFIG)
        with open(f'/sys/class/net/{SECOND}/ifindex') as index:
            self.assertEqual(found[0][4][3], int(index.read()))


socket.if_nametoindex('machine0')  # it runs only under isolated.sh
if '--join' in sys.argv:
    sys.argv.remove('--join')
    os.open('/dev/infiniband/uverbs0', os.O_RDWR)
unittest.main()
