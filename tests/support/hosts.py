"""Other machines, as network namespaces. Each reaches nothing but this one's end of its cable."""

import os
import shutil
import subprocess
import uuid

from tests.support.relay import Relay

IP = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")


def can_make_hosts():
    if os.geteuid() or not IP:
        return False
    return subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode == 0


def _ip(*arguments):
    subprocess.run([IP, *arguments], check=True, capture_output=True)


class Host:
    def __init__(self, number):
        self._name = f"pm{uuid.uuid4().hex[:8]}"
        # From the range that is set aside for testing networks.
        network = f"198.18.{os.getpid() % 256}"
        self.gateway, self._address = f"{network}.{4 * number + 1}", f"{network}.{4 * number + 2}"
        self._relays = []

    def __enter__(self):
        name = self._name
        _ip("netns", "add", name)
        try:
            _ip("link", "add", name, "type", "veth", "peer", "name", "cable", "netns", name)
            _ip("address", "add", f"{self.gateway}/30", "dev", name)
            _ip("link", "set", name, "up")
            _ip("-n", name, "address", "add", f"{self._address}/30", "dev", "cable")
            _ip("-n", name, "link", "set", "lo", "up")
            self.plug("up")
        except BaseException:
            _ip("netns", "delete", name)
            raise
        return self

    def __exit__(self, *_):
        for relay in self._relays:
            relay.cut()
        _ip("link", "delete", self._name)
        _ip("netns", "delete", self._name)

    @property
    def prefix(self):
        """Runs a command there. With process ids of its own, only its silence shows it dead."""
        return [IP, "netns", "exec", self._name, "unshare", "--pid", "--fork", "--mount-proc"]

    def reach(self, port):
        """HOST:PORT, at which it reaches this machine's 127.0.0.1:port."""
        self._relays.append(relay := Relay(port, self.gateway))
        return f"{self.gateway}:{relay.port}"

    def plug(self, state):
        """`up` or `down`."""
        _ip("-n", self._name, "link", "set", "cable", state)
