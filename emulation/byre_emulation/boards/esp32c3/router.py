"""The network behind the access point. It has one client, and leads only to the host's loopback address.

Every name and every address stands for the host. So a board that was flashed for a real site reaches that
site's broker if it runs here, and can reach nothing else.
"""

import socket
import struct
import time
from collections.abc import Callable
from typing import Any

from dpkt import UnpackError, arp, dhcp, dns, ethernet, ip, tcp, udp

from byre_emulation.boards.esp32c3.relay import Relay, refusal

HOST_ADDRESS = "10.0.2.2"
ROUTER_MAC = b"\x02\0\0\0\0\x01"
_HOST, _BOARD = socket.inet_aton(HOST_ADDRESS), socket.inet_aton("10.0.2.15")
_NETMASK, _BROADCAST = socket.inet_aton("255.255.255.0"), socket.inet_aton("255.255.255.255")
_LEASE_S = 86400
_DNS_PORT, _DHCP_PORT, _NTP_PORT = 53, 67, 123
_NTP_EPOCH_S = -2_208_988_800  # 1900


class Router:
    """`send` takes an EtherType and a packet for the board."""

    def __init__(self, send: Callable[[int, bytes], None]) -> None:
        self._send = send
        self._relays: dict[tuple[bytes, int, int], Relay] = {}  # by the far address, and both ports

    def receive(self, ether_type: int, data: bytes) -> None:
        try:
            if ether_type == ethernet.ETH_TYPE_ARP:
                self._receive_arp(arp.ARP(data))
            elif ether_type == ethernet.ETH_TYPE_IP:
                packet = ip.IP(data)
                if isinstance(packet.data, tcp.TCP):
                    self._receive_tcp(packet.dst, packet.data)
                elif isinstance(packet.data, udp.UDP):
                    self._receive_udp(packet.dst, packet.data)
        except UnpackError:
            pass  # a real router drops what it can't read, too

    def drop_connections(self) -> None:
        for relay in list(self._relays.values()):
            relay.abort()

    def _receive_arp(self, asked: Any) -> None:
        if asked.op == arp.ARP_OP_REQUEST and asked.tpa != _BOARD:
            answer = arp.ARP(op=arp.ARP_OP_REPLY, sha=ROUTER_MAC, spa=asked.tpa, tha=asked.sha, tpa=asked.spa)
            self._send(ethernet.ETH_TYPE_ARP, bytes(answer))

    def _receive_udp(self, address: bytes, datagram: Any) -> None:
        service = {_DHCP_PORT: _lease, _DNS_PORT: _look_up, _NTP_PORT: _tell_time}.get(datagram.dport)
        if service and (data := service(datagram.data)):
            answer = udp.UDP(sport=datagram.dport, dport=datagram.sport, ulen=8 + len(data), data=data)
            ends = (_HOST, _BROADCAST) if datagram.dport == _DHCP_PORT else (address, _BOARD)
            self._send_ip(*ends, ip.IP_PROTO_UDP, answer)

    def _receive_tcp(self, address: bytes, segment: Any) -> None:
        def send(answer: Any) -> None:
            answer.sport, answer.dport = segment.dport, segment.sport
            self._send_ip(address, _BOARD, ip.IP_PROTO_TCP, answer)

        key = (address, segment.dport, segment.sport)
        if relay := self._relays.get(key):
            relay.receive(segment)
        elif segment.flags & (tcp.TH_SYN | tcp.TH_ACK) == tcp.TH_SYN:
            self._relays[key] = Relay(segment, send, on_end=lambda: self._relays.pop(key, None))
        elif not segment.flags & tcp.TH_RST:
            send(refusal(segment))

    def _send_ip(self, source: bytes, destination: bytes, protocol: int, content: Any) -> None:
        self._send(ethernet.ETH_TYPE_IP, bytes(ip.IP(src=source, dst=destination, p=protocol, data=content)))


def _lease(request: bytes) -> bytes | None:
    asked = dhcp.DHCP(request)
    answers = {bytes([dhcp.DHCPDISCOVER]): dhcp.DHCPOFFER, bytes([dhcp.DHCPREQUEST]): dhcp.DHCPACK}
    if not (kind := answers.get(dict(asked.opts).get(dhcp.DHCP_OPT_MSGTYPE, b""))):
        return None
    options = [
        (dhcp.DHCP_OPT_MSGTYPE, bytes([kind])),
        (dhcp.DHCP_OPT_SERVER_ID, _HOST),
        (dhcp.DHCP_OPT_LEASE_SEC, _LEASE_S.to_bytes(4)),
        (dhcp.DHCP_OPT_NETMASK, _NETMASK),
        (dhcp.DHCP_OPT_ROUTER, _HOST),
        (dhcp.DHCP_OPT_DNS_SVRS, _HOST),
    ]
    address = int.from_bytes(_BOARD)
    return bytes(
        dhcp.DHCP(op=dhcp.DHCP_OP_REPLY, xid=asked.xid, chaddr=asked.chaddr, yiaddr=address, opts=options)
    )


def _look_up(query: bytes) -> bytes:
    message = dns.DNS(query)
    message.qr, message.ra = dns.DNS_R, 1
    message.an = [
        dns.DNS.RR(name=question.name, type=dns.DNS_A, ttl=60, ip=_HOST)
        for question in message.qd
        if question.type == dns.DNS_A
    ]
    return bytes(message)


def _tell_time(request: bytes) -> bytes:
    """Version 4 of NTP, from a server of stratum 1. Its last two times are those of arrival and departure."""
    now = int((time.time() - _NTP_EPOCH_S) * 2**32) % 2**64
    return struct.pack(">BB22x8sQQ", 0x24, 1, request[40:48], now, now)
