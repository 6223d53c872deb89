"""A one-node Slurm on loopback, with all its files in one folder. Its GPUs are only names."""

import getpass
import os
import subprocess
from contextlib import ExitStack

from pagemill.engines.backends.flags import free_port
from tests.support.mill import wait_for

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=node NodeAddr=127.0.0.1 CPUs=32 RealMemory=262144 Gres=gpu:4
PartitionName=all Nodes=node Default=YES State=UP
"""


class Slurm:
    def __init__(self, folder, program):
        self._folder, self._program = folder, program
        self._exits = ExitStack()
        self.variables = {"SLURM_CONF": str(folder / "slurm.conf")}

    def __enter__(self):
        folder = self._folder
        ports = {"controller_port": free_port(), "node_port": free_port()}
        (folder / "slurm.conf").write_text(
            CONFIGURATION.format(folder=folder, user=getpass.getuser(), **ports)
        )
        for number in range(4):
            (folder / f"gpu{number}").symlink_to(os.devnull)
        (folder / "gres.conf").write_text(f"Name=gpu Flags=nvidia_gpu_env File={folder}/gpu[0-3]\n")
        (folder / "munge.key-file").touch(0o600)
        (folder / "munge.key-file").write_bytes(os.urandom(128))
        files = ("socket", "key-file", "pid-file", "seed-file")
        with self._exits:
            # Without --force it refuses a socket in a folder that other users cannot enter.
            self._start("munged", "-F", "--force", *(f"--{f}={folder}/munge.{f}" for f in files))
            wait_for((folder / "munge.socket").exists)
            self._start("slurmctld", "-D", "-c")
            self._start("slurmd", "-D", "-N", "node")
            wait_for(lambda: self("sinfo", "--noheader", "--format=%T") == "idle")
            self._exits = self._exits.pop_all()
        return self

    def __exit__(self, *_):
        with self._exits:
            self("scancel", "--partition=all")
            wait_for(lambda: not self("squeue", "--noheader"))

    def _start(self, name, *args):
        with (self._folder / f"{name}.log").open("w") as log:
            command = [self._program(name), *args]
            process = subprocess.Popen(
                command, env=os.environ | self.variables, stdout=log, stderr=log
            )
        self._exits.callback(process.wait, 60)
        self._exits.callback(process.terminate)

    def __call__(self, name, *args, **variables):
        env = os.environ | self.variables | variables
        command = [self._program(name), *map(str, args)]
        return subprocess.check_output(command, env=env, cwd=self._folder, text=True).strip()

    def endings(self, job):
        """Wait for an array to end, and return each task's state and exit code, in order."""
        wait_for(lambda: not self("squeue", "--noheader", f"--jobs={job}"), 400)
        lines = self("scontrol", "--oneliner", "show", "job", job).splitlines()
        tasks = [dict(word.split("=", 1) for word in line.split() if "=" in word) for line in lines]
        tasks.sort(key=lambda task: int(task["ArrayTaskId"].split("%")[0].split("-")[0]))
        return [(task["JobState"], task["ExitCode"]) for task in tasks]
