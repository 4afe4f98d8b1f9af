"""The servers under test, and the faults that befall them."""

import json
import random
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from support.cluster import Cluster
from support.database import wait_until
from support.pgbouncer import PgBouncer
from torture.plan import CONSUMERS, EVENT_TYPES, FOR_PROGRAMS, ORDERED, SOURCES, WALLETS, secret

SETTINGS = {
    # An immediate stop loses what PostgreSQL has not written, but nothing that the kernel holds.
    # Guarding against a power cut as well would only slow the run.
    "fsync": "off",
    "full_page_writes": "off",
    # Leaves an asynchronous commit unwritten, and so easy to lose, for as long as possible.
    "wal_writer_delay": "10s",
    # Frequent checkpoints keep recovery short.
    "max_wal_size": "96MB",
    "shared_buffers": "256MB",
    # The default is longer than the server lives.
    "autovacuum_naptime": "2s",
    # A backend that crashes must end the run, not pass for one of the faults.
    "restart_after_crash": "off",
    # Leaves out errors: every duplicate that the procedure meets is one.
    "log_min_messages": "log",
    "jit": "off",
}
ROLES = ["receiver", "stray", "worker"]
KILL = """
    SELECT pg_terminate_backend(pid) FROM (
        SELECT pid FROM pg_stat_activity WHERE usename = ANY (%s)
        ORDER BY state = 'idle', md5(pid || %s) LIMIT 1) AS victim"""


class Site:
    """Use it in a `with` block.

    `db` is a superuser's connection to the current primary, which strikes and gathers evidence.
    Sources, secrets and subscriptions are managed by a role that has only level `admin`.
    """

    def __init__(self, seed, board, *, failover, pgbouncer, confirm, programs):
        self.confirm, self.programs = confirm, programs
        self.consumers = CONSUMERS | (FOR_PROGRAMS if programs else {})
        self.board, self.failover, self.pgbouncer = board, failover, pgbouncer
        self.random = random.Random(f"site {seed}")
        self.counts = Counter()
        self._clusters = []  # The primary, then any standby.
        self._secret_ids = {}
        self._paused = None

    def __enter__(self):
        with ExitStack() as stack:
            stack.callback(self._remove_clusters)
            self._clusters.append(Cluster(SETTINGS).__enter__())
            self.primary.ledger().close()
            self.db = self.primary.database()
            stack.callback(lambda: self.db.close())
            self._install()
            if self.failover:
                # Standbys inherit this, so a promoted one commits nothing until it has its own.
                self.primary.configure(
                    {"synchronous_standby_names": "standby", "wal_keep_size": "128MB"}
                )
                self.db.sql("SELECT pg_reload_conf()")
                self._add_standby()
            entrance = self.primary
            if self.pgbouncer:
                entrance = stack.enter_context(PgBouncer(self.primary, ROLES, 3))
            self.board.dsn.value = entrance.dsn().encode()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @property
    def primary(self):
        return self._clusters[0]

    def _remove_clusters(self):
        while self._clusters:
            self._clusters.pop().__exit__()

    def _install(self):
        self.db.sql(Path(__file__).with_name("application.sql").read_text())
        self.db.sql("INSERT INTO wallets (id) SELECT generate_series(0, %s)", WALLETS - 1)
        for source in SOURCES:
            options = {} if self.confirm else {"confirm": False}
            self._manage("add_source(%s, 'stripe', NULL, %s)", source, json.dumps(options))
        if self.programs:
            # An answer is then durable only if the ledger sees to it.
            self.db.sql("ALTER ROLE receiver SET synchronous_commit = off")
        for consumer in self.consumers:
            self._subscribe(consumer)
        self._add_secrets(0)
        self._manage("add_source('app', 'local')")
        self._manage("subscribe('steps', 'app')")

    def _subscribe(self, consumer):
        types = list(EVENT_TYPES[self.consumers[consumer]])
        options = {"ordered": consumer in ORDERED, "max_attempts": 100}
        for source in SOURCES:
            self._manage("subscribe(%s, %s, %s, %s)", consumer, source, types, json.dumps(options))

    def _pause(self, consumer, paused):
        options = json.dumps({"paused": paused})
        for source in SOURCES:
            self._manage("alter_subscription(%s, %s, %s)", consumer, source, options)

    def _manage(self, call, *params):
        with self.primary.database(user="keeper") as keeper:
            return keeper.one(f"SELECT webhook.{call}", *params)

    def _add_secrets(self, generation):
        for source in SOURCES:
            self._secret_ids[source, generation] = self._manage(
                "add_secret(%s, %s)", source, secret(source, generation)
            )

    def _add_standby(self):
        self._clusters.append(Cluster(standby_of=self.primary).__enter__())
        in_step = (
            "SELECT FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming'"
        )
        wait_until(lambda: self.db.sql(in_step))

    def rotate_secrets(self):
        old = self.board.generation.value
        self._add_secrets(old + 1)
        self.board.generation.value = old + 1
        for source in SOURCES:
            self._manage("retire_secret(%s, %s)", source, self._secret_ids[source, old])
        self.board.retired.value = old
        self.counts["secret rotations"] += 1

    def pause_consumer(self):
        """The ordered ones take turns. Without a backlog, a job would have little to overtake."""
        self.resume_consumer()
        self._paused = ORDERED[self.counts["pauses"] % len(ORDERED)]
        self._pause(self._paused, True)
        self.counts["pauses"] += 1

    def resume_consumer(self):
        if self._paused:
            self._pause(self._paused, False)
            self._paused = None

    def kill_backend(self):
        self.counts["killed backends"] += sum(
            self.db.column(KILL, ROLES, str(self.random.random()))
        )

    def stop(self):
        self.db.close()
        self.primary.stop("immediate")
        self.board.stops.value += 1
        self.counts["immediate stops"] += 1
        if self.failover:
            self._clusters.pop(0).__exit__()
            self.primary.tool("pg_ctl", "promote", "-D", self.primary.data, "-t", "300")
            self.board.dsn.value = self.primary.dsn().encode()
            self.db = self.primary.database()
            self._add_standby()
            self.counts["failovers"] += 1
        else:
            self.primary.start()
            self.db = self.primary.database()
