"""PgBouncer in transaction mode, on loopback, in front of one of the suite's databases."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

from psycopg.conninfo import conninfo_to_dict

from tests.support.mill import wait_for

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def pgbouncer(database_url, folder):
    """Gives its port. The database is `ledger`, for any user."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    target = " ".join(f"{name}={value}" for name, value in conninfo_to_dict(database_url).items())
    (settings := folder / "pgbouncer.ini").write_text(
        f"[databases]\nledger = {target}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
        f"listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n"
        "default_pool_size = 8\n"
    )
    # It refuses to run as root.
    prefix = [] if os.geteuid() else ["unshare", "--user", "--map-user=65534"]
    with (folder / "pgbouncer.log").open("w") as log:
        process = subprocess.Popen([*prefix, PGBOUNCER, settings], stdout=log, stderr=log)
    try:
        wait_for(lambda: _listens(port))
        yield port
    finally:
        process.kill()
        process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
