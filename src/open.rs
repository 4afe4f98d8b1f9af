//! Hands the core's reading of a delivery to SQL, as an array of `webhook._opened`.

use pgrx::prelude::*;
use pgrx::{AllocatedByRust, PgTupleDesc};
use webhook_ledger_core::{Delivery, Rejection};

use crate::convert::{self, JsonbText};
use crate::lock;
use crate::source::Source;

type Opened = PgHeapTuple<'static, AllocatedByRust>;

#[pg_extern(sql = false)]
fn open(
    source: &str,
    raw: &[u8],
    sig: Option<&str>,
    at: TimestampWithTimeZone,
) -> Vec<pgrx::composite_type!('static, "webhook._opened")> {
    let (delivery, secret_ids) = Source::in_use(source).open(raw, sig, at);
    rows(raw, delivery, &secret_ids)
}

#[pg_extern(sql = false)]
fn open_with(
    settings: JsonbText,
    secret: &str,
    raw: &[u8],
    sig: Option<&str>,
    at: TimestampWithTimeZone,
) -> Vec<pgrx::composite_type!('static, "webhook._opened")> {
    let endpoint = convert::endpoint(&settings.0);
    let keys = Vec::from_iter(endpoint.key(secret));
    rows(raw, endpoint.open(raw, sig, &keys, convert::unix_seconds(at)), &[0])
}

#[pg_extern(sql = false)]
fn identify(
    source: &str,
    raw: &[u8],
    id: Option<&str>,
    kind: Option<&str>,
) -> Vec<pgrx::composite_type!('static, "webhook._opened")> {
    rows(raw, Source::in_use(source).endpoint.recover(raw, id, kind), &[])
}

fn rows(raw: &[u8], delivery: Result<Delivery, Rejection>, secret_ids: &[i64]) -> Vec<Opened> {
    let secret_id = |key: Option<usize>| secret_ids.get(key?).copied().into_datum();
    match delivery {
        Ok(Delivery { events, transmission_id }) => {
            Vec::from_iter(events.into_iter().map(|event| {
                row(&[
                    None,
                    None,
                    secret_id(event.signed_by),
                    event.id.into_datum(),
                    event.event_type.into_datum(),
                    event.object_id.into_datum(),
                    convert::timestamp(event.occurred_at_unix_micros).into_datum(),
                    (event.raw.len() < raw.len()).then_some(event.raw).into_datum(),
                    event.replay_digest.map(Vec::from).into_datum(),
                    event.former_id.into_datum(),
                    transmission_id.as_deref().into_datum(),
                    event.mode.into_datum(),
                    event.account.into_datum(),
                ])
            }))
        }
        Err(Rejection { cause, facts, signed_by }) => {
            vec![row(&[cause.name().into_datum(), facts.into_datum(), secret_id(signed_by)])]
        }
    }
}

/// From its first columns, as `sql/schema/deliveries*.sql` have them. The rest are NULL.
fn row(first: &[Option<pg_sys::Datum>]) -> Opened {
    // SAFETY: the oid is a relation's, and the values above have the types of its columns.
    let row = unsafe {
        let kind = pg_sys::get_rel_type_id(lock::relation(c"_opened"));
        PgTupleDesc::for_composite_type_by_oid(kind).and_then(|columns| {
            let values = (0..columns.len()).map(|at| first.get(at).copied().flatten());
            PgHeapTuple::from_datums(columns, values).ok()
        })
    };
    row.unwrap_or_else(|| error!("type webhook._opened is missing"))
}
