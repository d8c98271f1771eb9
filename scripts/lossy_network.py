"""Hosts in network namespaces, joined by a router that loses packets. It needs Linux and root.

The router is a thread between TUN devices, so it works on a kernel without netem.
"""

import fcntl
import os
import random
import select
import socket
import struct
import subprocess
import threading

_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


class LossyNetwork:
    def __init__(self, hosts, loss):
        self.addresses = {host: f"10.77.0.{number}" for number, host in enumerate(hosts, 1)}
        self.loss, self.cut = loss, set()
        self.passed = self.lost = 0
        self._devices, self._open = {}, True

    def __enter__(self):
        for number, (host, address) in enumerate(self.addresses.items()):
            name, space = f"ff{os.getpid()}-{number}", self._space(host)
            self._devices[host] = device = os.open("/dev/net/tun", os.O_RDWR)
            fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH", name.encode(), _TUN_WITHOUT_HEADER))
            for words in (
                ["netns", "add", space],
                ["link", "set", name, "netns", space],
                ["-n", space, "address", "add", f"{address}/24", "dev", name],
                ["-n", space, "link", "set", name, "up"],
                ["-n", space, "link", "set", "lo", "up"],
            ):
                subprocess.run(["ip", *words], check=True)
        self._router = threading.Thread(target=self._route)
        self._router.start()
        return self

    def __exit__(self, *_):
        self._open = False
        self._router.join()
        for host, device in self._devices.items():
            os.close(device)
            subprocess.run(["ip", "netns", "delete", self._space(host)], check=True)

    def on(self, host):
        """The words that run a command on that host."""
        return ["ip", "netns", "exec", self._space(host), "env", "no_proxy=*"]

    def _space(self, host):
        return f"fedfire-{os.getpid()}-{host}"

    def _route(self):
        chance = random.Random(0)
        by_device = {device: host for host, device in self._devices.items()}
        by_address = {socket.inet_aton(address): host for host, address in self.addresses.items()}
        while self._open:
            for device in select.select(list(by_device), [], [], 0.2)[0]:
                packet = os.read(device, 2**16)
                target = by_address.get(packet[16:20])
                if target is None or self.cut & {target, by_device[device]}:
                    continue
                if chance.random() < self.loss:
                    self.lost += 1
                else:
                    self.passed += 1
                    os.write(self._devices[target], packet)
