//! The fast path: a new, authentic event that needs nothing but its rows and its jobs.
//!
//! It decides nothing else. Whatever it does not accept goes to `sql/ledger/ingest.sql`, which has
//! the rules, and `tests/ledger/test_fast_path.py` holds the two equal.

use pgrx::prelude::*;
use pgrx::spi::SpiClient;
use webhook_ledger_core::Event;

use crate::source::Source;
use crate::spi::Statement;
use crate::{alone, convert, durable, log, once, pending, verify};

static INSERT_EVENT: Statement = Statement::new(
    c"INSERT INTO webhook.events
          (source, event_id, event_type, object_id, occurred_at, received_at, origin, secret_id, raw)
      VALUES ($1, $2, $3, $4, $5, $6, 'webhook', $7, $8) ON CONFLICT DO NOTHING",
);
static INSERT_DIGEST: Statement =
    Statement::new(c"INSERT INTO webhook._body_digests VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
static DELETE_DIGEST: Statement =
    Statement::new(c"DELETE FROM webhook._body_digests WHERE source = $1 AND digest = $2");
static INSERT_HEADERS: Statement =
    Statement::new(c"INSERT INTO webhook._event_headers VALUES ($1, $2, $3::text::jsonb)");
static INSERT_JOB: Statement = Statement::new(
    c"INSERT INTO webhook._jobs
          (source, event_id, consumer, object_id, event_at, created_at, next_attempt_at)
      VALUES ($1, $2, $3, $4, $5, $6, $6)",
);

/// The event's id and type, or `None` with nothing written.
#[pg_extern(sql = false)]
fn accept_quickly(
    source: Option<&str>,
    raw: Option<&[u8]>,
    sig: Option<&str>,
    by_procedure: bool,
) -> Option<Vec<Option<String>>> {
    log::hide_statement();
    if by_procedure {
        alone::procedure_starts();
    }
    Spi::connect(|client| {
        let source = Source::find(client, source?)?;
        let raw = raw.filter(|raw| source.quick_bytes.is_some_and(|most| raw.len() <= most))?;
        let (delivery, secret_ids) = source.open(raw, sig, convert::now());
        let [event] = <[Event; 1]>::try_from(delivery.ok()?.events).ok()?;
        let jobs = record(client, &source, &event, *secret_ids.get(event.signed_by?)?)?;
        if !source.keep_headers.is_empty() {
            keep_headers(client, &source, &event.id, sig);
        }

        durable::commit_durably();
        once::note_event(&source.name, &event.id);
        match source.confirm {
            Some(true) => pending::await_confirmation(&source.name, 1),
            None if by_procedure && jobs == 0 && alone::may_warn() => {
                alone::warn_if_alone(&source.name)
            }
            _ => false,
        };
        Some(vec![Some(event.id), event.event_type])
    })
}

/// The number of jobs, or `None` if the event was there already.
fn record(client: &SpiClient, source: &Source, event: &Event, secret_id: i64) -> Option<usize> {
    let (name, id) = (source.name.as_str(), event.id.as_str());
    let (event_type, object_id) = (event.event_type.as_deref(), event.object_id.as_deref());
    let (occurred_at, now) = (convert::timestamp(event.occurred_at_unix_micros), convert::now());
    let row = [
        name.into(),
        id.into(),
        event_type.into(),
        object_id.into(),
        occurred_at.into(),
        now.into(),
        secret_id.into(),
        event.raw.into(),
    ];
    let digest = event.replay_digest.as_ref().map(|digest| &digest[..]);
    if digest.is_some()
        && INSERT_DIGEST.run(client, &[name.into(), digest.into(), id.into()]).count == 0
    {
        return None;
    }
    if INSERT_EVENT.run(client, &row).count == 0 {
        if digest.is_some() {
            DELETE_DIGEST.run(client, &[name.into(), digest.into()]);
        }
        return None;
    }
    let mut jobs = 0;
    for (consumer, _) in
        source.consumers.iter().filter(|(_, types)| takes(types.as_deref(), event_type))
    {
        jobs += 1;
        let event_at = occurred_at.unwrap_or(now);
        let job = [
            name.into(),
            id.into(),
            consumer.as_str().into(),
            object_id.into(),
            event_at.into(),
            now.into(),
        ];
        INSERT_JOB.run(client, &job);
    }
    Some(jobs)
}

fn takes(types: Option<&[String]>, event_type: Option<&str>) -> bool {
    let event_type = event_type.unwrap_or_default();
    let is_it = |wanted: &String| {
        wanted.strip_suffix('*').map_or(wanted == event_type, |start| event_type.starts_with(start))
    };
    types.is_none_or(|types| types.iter().any(is_it))
}

fn keep_headers(client: &SpiClient, source: &Source, event_id: &str, sig: Option<&str>) {
    let kept = verify::pick_headers(sig, source.keep_headers.iter());
    if !kept.is_empty() {
        let json = serde_json::Value::from(kept).to_string();
        INSERT_HEADERS.run(client, &[source.name.as_str().into(), event_id.into(), json.into()]);
    }
}
