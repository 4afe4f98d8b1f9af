"""Short ways to make jobs and to work on them, as consumer `c` of source `stripe`."""

import json

from support.database import wait_until
from support.deliveries import deliver, event


def subscribe(db, consumer="c", source="stripe", event_types=None, **options):
    query = "SELECT webhook.subscribe(%s, %s, %s, %s)"
    return db.one(query, consumer, source, event_types, json.dumps(options))


def alter(db, consumer="c", source="stripe", **options):
    query = "SELECT webhook.alter_subscription(%s, %s, %s)"
    return db.one(query, consumer, source, json.dumps(options))


def send(db, *event_ids, **fields):
    for event_id in event_ids:
        assert deliver(db, event(event_id, **fields)).outcome == "accepted"


def load(db, count, objects, source="stripe"):
    db.sql(
        """SELECT count(*) FROM generate_series(1, %s) n, webhook.recover_event(%s, convert_to(
               json_build_object('id', n, 'created', n, 'data', json_build_object(
                   'object', json_build_object('id', n %% %s)))::text, 'UTF8'))""",
        *(count, source, objects),
    )


def record(db, bodies):
    db.sql(
        """SELECT webhook.recover_event('stripe', body, number::text)
           FROM unnest(%s::bytea[]) WITH ORDINALITY AS bodies (body, number)""",
        bodies,
    )


def claim(db, max_jobs=100, lease="1 hour", consumer="c"):
    return db.sql("SELECT * FROM webhook.claim_jobs(%s, %s, %s)", consumer, max_jobs, lease)


def abandon(db, max_jobs=100):
    """Claims as a worker that dies at once, and returns when its leases have run out."""
    jobs = wait_until(lambda: claim(db, max_jobs, "1 microsecond"))
    db.sql("SELECT pg_sleep(0.001)")
    return jobs


def complete(db, job):
    return db.one("SELECT webhook.complete_job(%s)", job.receipt)


def fail(db, job, error="boom", retry_in="0"):
    return db.one("SELECT webhook.fail_job(%s, %s, %s)", job.receipt, error, retry_in)


def ids(jobs):
    return [job.event_id for job in jobs]


def states(db, consumer="c"):
    return dict(db.sql("SELECT event_id, state FROM webhook.jobs WHERE consumer = %s", consumer))
