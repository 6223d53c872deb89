"""An identity that Postgres accepts: not root, and with a name.

Both ways of getting one keep root's reach, so the data and the programs may lie under a folder
that only root can enter. Neither adds a user or changes a permission.
"""

import ctypes
import os
import pwd
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pagemill.core.errors import SettingsError

CLONE_NEWUSER = 0x10000000
PR_SET_SECUREBITS = 28
SECBIT_NO_SETUID_FIXUP = 1 << 2
PR_CAP_AMBIENT = 47
PR_CAP_AMBIENT_RAISE = 2
CAP_DAC_OVERRIDE = 1
CAPABILITY_VERSION_3 = 0x20080522


def become_postgres_user(program: Path, data: Path) -> None:
    """Change this process, if need be, so that it may run `program` on the folder `data`."""
    uid = os.geteuid()
    accounts = [account for account in _accounts(uid, "nobody", "daemon") if account.pw_uid]
    if accounts and accounts[0].pw_uid == uid:
        return
    if accounts and sys.platform == "linux":
        account = accounts[0]
        for switch, owner in ((_enter_user_namespace, uid), (_keep_file_access, account.pw_uid)):
            if _works(switch, account, program, data.parent):
                _change_owner(data, owner)
                switch(account)
                return
    raise SettingsError(
        f"Postgres refuses to run as {'a user without a name' if uid else 'root'}, and this "
        "system allows neither a user namespace nor a change of user. Run pagemill as an "
        "ordinary user that is listed in /etc/passwd."
    )


def _accounts(*keys: int | str) -> list[pwd.struct_passwd]:
    found = []
    for key in keys:
        with suppress(KeyError):
            found.append(pwd.getpwuid(key) if isinstance(key, int) else pwd.getpwnam(key))
    return found


def _enter_user_namespace(account: pwd.struct_passwd) -> None:
    """Look like the account from the inside, and stay ourselves to everything outside."""
    uid, gid = os.geteuid(), os.getegid()
    _libc("unshare", CLONE_NEWUSER)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{account.pw_uid} {uid} 1")
    Path("/proc/self/gid_map").write_text(f"{account.pw_gid} {gid} 1")


def _keep_file_access(account: pwd.struct_passwd) -> None:
    """Become the account, with one of root's capabilities. Docker's defaults allow this."""
    # Without this bit, setuid() drops the capability and access() ignores it.
    _libc("prctl", PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0)
    os.setgroups([])
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)
    header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0)
    effective_permitted_inheritable = (ctypes.c_uint32 * 6)(*[1 << CAP_DAC_OVERRIDE] * 3)
    _libc("capset", ctypes.addressof(header), ctypes.addressof(effective_permitted_inheritable))
    _libc("prctl", PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_DAC_OVERRIDE, 0, 0)


def _libc(name: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*map(ctypes.c_ulong, arguments)):
        raise OSError(ctypes.get_errno(), name)


def _works(
    switch: Callable[[pwd.struct_passwd], None],
    account: pwd.struct_passwd,
    program: Path,
    folder: Path,
) -> bool:
    """Try a switch of user in a forked child, because it cannot be undone."""
    pid = os.fork()
    if pid == 0:
        reachable = False
        try:
            switch(account)
            reachable = os.access(program, os.X_OK) and os.access(folder, os.W_OK)
        finally:
            os._exit(0 if reachable else 1)
    return os.waitpid(pid, 0)[1] == 0


def _change_owner(data: Path, uid: int) -> None:
    """Give the data folder to this user, since Postgres must own it and the user can vary."""
    if data.exists() and data.stat().st_uid != uid:
        # The folder itself goes last, so that an interrupted handover is taken up again.
        for path in [*data.rglob("*"), data.resolve()]:
            os.chown(path, uid, -1, follow_symlinks=False)
