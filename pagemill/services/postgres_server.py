"""The process that creates the embedded cluster if need be, and then becomes its server."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from pagemill.core.errors import PagemillError
from pagemill.services.files import sync
from pagemill.services.identity import become_postgres_user
from pagemill.services.postgres import USER, Postgres, program

SETTINGS = {
    "fsync": "on",
    "synchronous_commit": "on",
    "max_connections": "200",
    "shared_buffers": "128MB",
    "work_mem": "16MB",
    "random_page_cost": "1.1",
    "jit": "off",
    # Parallel queries can outgrow a container's small /dev/shm.
    "max_parallel_workers_per_gather": "0",
    # Every row of a queue is updated several times, so dead rows must go early and quickly.
    "autovacuum_naptime": "10s",
    "autovacuum_vacuum_scale_factor": "0.02",
    "autovacuum_analyze_scale_factor": "0.02",
    "autovacuum_vacuum_cost_limit": "2000",
    "wal_compression": "on",
    "min_wal_size": "32MB",
    "timezone": "UTC",
    "log_timezone": "UTC",
    "log_checkpoints": "off",
    # Statements and the details of errors can quote document text.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}
FLEET_CONNECTIONS = 1000
"""Under `up --listen`. A worker keeps up to six."""


def serve(postgres: Postgres, address: str) -> None:
    postgres.make_socket_folder()
    become_postgres_user(program("postgres"), postgres.data)
    if not postgres.data.exists():
        _create_cluster(postgres)
    # This process holds the server lock, so these are stale, even if their pid is in use again.
    for stale in (postgres.data / "postmaster.pid", *postgres.socket_folder.glob(".s.PGSQL.*")):
        stale.unlink(missing_ok=True)
    settings = SETTINGS | {
        "listen_addresses": address,
        "port": str(postgres.port),
        "unix_socket_directories": f'"{postgres.socket_folder}"',
    }
    if address:
        settings["max_connections"] = str(FLEET_CONNECTIONS)
    options = [f"--{name}={value}" for name, value in settings.items()]
    server = str(program("postgres"))
    os.execv(server, [server, "-D", str(postgres.data), *options])


def _create_cluster(postgres: Postgres) -> None:
    """Run initdb in a draft folder, so that the data folder is either whole or absent."""
    draft = postgres.folder / "data.new"
    if draft.exists():
        shutil.rmtree(draft)
    options = [
        f"--pgdata={draft}",
        f"--username={USER}",
        f"--pwfile={postgres.folder / 'password'}",
        "--encoding=UTF8",
        "--locale=C",
        "--data-checksums",
        "--no-instructions",
        "--auth=trust",
    ]
    subprocess.run(
        [program("initdb"), *options],
        env=os.environ | {"TZ": "UTC"},  # Or it tries every zone to find the machine's.
        stdout=subprocess.DEVNULL,
        close_fds=False,  # It must hold the server lock too.
        check=True,
    )
    with (draft / "pg_hba.conf").open("w") as rules:
        rules.write("local all all trust\nhost all all all scram-sha-256\n")
        rules.flush()
        os.fsync(rules.fileno())
    draft.rename(postgres.data)
    sync(postgres.folder)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        serve(Postgres(Path(sys.argv[1])), sys.argv[2])
    except (PagemillError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
