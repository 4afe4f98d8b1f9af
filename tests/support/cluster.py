"""A throwaway PostgreSQL server, reachable only on a Unix socket and, if asked, on loopback."""

import atexit
import os
import shutil
import socket
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from support.database import Database
from support.editions import EDITION, install

BIN = Path(os.environ["PG_BIN"])
# Checksums, since pg_upgrade needs one setting in both clusters and the majors differ in default.
INITDB = ["-Upostgres", "-Atrust", "-EUTF8", "--locale=C", "--data-checksums", "--no-sync"]
# PostgreSQL refuses to run as root.
OWNER = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def server_directory():
    """A new folder that the server's user owns. Its path is short enough for a socket."""
    path = Path(tempfile.mkdtemp(prefix="ledger-", dir="/tmp"))
    if OWNER:
        shutil.chown(path, OWNER["user"], OWNER["group"])
    return path


@cache
def fresh_data(bin_dir):
    """What initdb makes. Copying it is far quicker than making it again."""
    folder = server_directory()
    atexit.register(shutil.rmtree, folder)
    command = [bin_dir / "initdb", "data", *INITDB]
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True, **OWNER)
    return folder / "data"


def can_default_to_icu(db):
    # From 16 on, even a server built without ICU lists one collation of that provider.
    has_icu = db.sql("SELECT FROM pg_collation WHERE collname = 'en-US-x-icu'")
    return bool(has_icu) and db.conn.info.server_version >= 150000


class Cluster:
    """Use it in a `with` block, which starts it and later removes every trace of it."""

    def __init__(self, settings=None, *, loopback=False, standby_of=None, bin_dir=BIN):
        self.bin = Path(bin_dir)
        self.dir = server_directory()
        self.data = self.dir / "data"
        self.log = self.dir / "log"
        self.port = free_port()
        if standby_of:
            source = standby_of.dsn() + " application_name=standby"
            self.tool("pg_basebackup", "-D", self.data, "-d", source, "-R", "-c", "fast", "-N")
        else:
            subprocess.run(["cp", "-Rp", fresh_data(self.bin), self.data], check=True)
        self.configure(
            {
                "port": self.port,
                "listen_addresses": "127.0.0.1" if loopback else "",
                "unix_socket_directories": self.dir,
                "timezone": "UTC",
            }
            | (settings or {})
        )

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.tool("pg_ctl", "stop", "-D", self.data, "-m", "immediate", check=False)
        shutil.rmtree(self.dir)

    def tool(self, name, *args, check=True, **options):
        """Runs one of PostgreSQL's programs as the server's user."""
        command = [self.bin / name, *map(str, args)]
        done = subprocess.run(
            command, cwd=self.dir, capture_output=True, text=True, **OWNER, **options
        )
        if check and done.returncode:
            log = self.log.read_text(errors="replace")[-2000:] if self.log.exists() else ""
            raise RuntimeError(f"{name} failed:\n{done.stdout}{done.stderr}{log}")
        return done

    def configure(self, settings):
        """Takes effect at the next start or reload."""
        with (self.data / "postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def start(self):
        self.tool("pg_ctl", "start", "-D", self.data, "-l", self.log, "-t", "300")

    def stop(self, mode="fast"):
        self.tool("pg_ctl", "stop", "-D", self.data, "-m", mode, "-t", "300")

    def crash(self):
        """An immediate stop, then crash recovery."""
        self.stop("immediate")
        self.start()

    def default_to_icu(self):
        """New databases then sort as English does, not by bytes, if the server can do that."""
        with self.database() as admin:
            if can_default_to_icu(admin):
                admin.sql("ALTER DATABASE template1 IS_TEMPLATE false")
                admin.sql("DROP DATABASE template1")
                admin.sql(
                    """CREATE DATABASE template1 TEMPLATE template0 IS_TEMPLATE true
                       LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"""
                )

    def dsn(self, name="postgres", user="postgres"):
        return f"host={self.dir} port={self.port} dbname={name} user={user}"

    def database(self, name="postgres", user="postgres"):
        return Database(self, name, user)

    def ledger(self, name="postgres", edition=EDITION):
        """A database with the ledger freshly installed in it."""
        db = self.database(name)
        install(db, edition)
        return db
