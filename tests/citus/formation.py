"""A Citus coordinator and its workers, on loopback."""

from contextlib import ExitStack, suppress
from functools import partial
from uuid import uuid4

from psycopg.errors import ObjectInUse

from support.cluster import Cluster
from support.database import wait_until

SETTINGS = {
    "shared_preload_libraries": "citus",
    "citus.enable_unsafe_triggers": "on",
    "citus.enable_statistics_collection": "off",
    "citus.shard_count": 8,
    "citus.local_hostname": "127.0.0.1",
    "citus.node_conninfo": "sslmode=disable",
    "citus.recover_2pc_interval": "500ms",
    "citus.distributed_deadlock_detection_factor": 1,
    "wal_level": "logical",
    "fsync": "off",
    # Leaves an asynchronous commit unwritten, and so easy to lose.
    "wal_writer_delay": "10s",
}


def worker_of(db, source):
    """The port of the worker that owns a source."""
    query = """SELECT nodeport FROM pg_dist_shard_placement
               WHERE shardid = get_shard_id_for_distribution_column('webhook.events', %s::text)"""
    return db.one(query, source)


def _dropped(admin, name):
    """FORCE ends the sessions that are there, but not one that Citus starts meanwhile."""
    with suppress(ObjectInUse):
        admin.sql(f"DROP DATABASE {name} WITH (FORCE)")
        return True
    return False


class Formation(ExitStack):
    """Use it in a `with` block."""

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self.coordinator, *self.workers = [self.new_node() for _ in range(3)]
            undo.pop_all()
        return self

    def new_node(self):
        return self.enter_context(Cluster(SETTINGS, loopback=True))

    def database(self):
        """A connection to the coordinator of a new database that has Citus and every worker."""
        name = f"test_{uuid4().hex[:12]}"
        db = self._create(self.coordinator, name)
        db.sql("SELECT citus_set_coordinator_host('127.0.0.1', %s)", self.coordinator.port)
        for worker in self.workers:
            self.join(db, worker)
        return db

    def join(self, db, worker):
        self._create(worker, db.name).close()
        db.sql("SELECT citus_add_node('127.0.0.1', %s)", worker.port)

    def drop(self, db):
        db.close()
        for node in (self.coordinator, *self.workers):
            with node.database() as admin:
                wait_until(partial(_dropped, admin, db.name))

    def _create(self, node, name):
        with node.database() as admin:
            admin.sql(f"CREATE DATABASE {name}")
        db = node.database(name)
        db.sql("CREATE EXTENSION citus")
        return db
