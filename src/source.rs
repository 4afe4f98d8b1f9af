//! A source's settings and keys, as they are committed now.

use std::rc::Rc;

use pgrx::prelude::*;
use pgrx::spi::SpiClient;
use webhook_ledger_core::{Cause, Delivery, Endpoint, Key, Rejection};

use crate::spi::Statement;
use crate::{cache, convert, lock, log, secrets};

const MAX_NAME_BYTES: usize = 128;

static SETTINGS: Statement = Statement::new(
    c"SELECT s::text, s, webhook._subscriptions_of($1) FROM webhook._settings($1) s",
);
static SECRETS: Statement = Statement::new(
    c"SELECT secret_id, retired_at, secret, path FROM webhook._secrets
      WHERE source = $1 AND (retired_at IS NULL OR retired_at > $2) ORDER BY secret_id DESC",
);

pub struct Source {
    pub name: String,
    pub endpoint: Endpoint,
    secrets: Vec<Secret>,
    /// These two are SQL's own values, which are only kept here and handed back as they are.
    settings: Vec<u8>,
    subscribers: Option<Vec<u8>>,
}

struct Secret {
    id: i64,
    retired_at: i64,
    value: Value,
}

enum Value {
    Stored(Result<Key, String>),
    /// Read for every delivery, so that it can be replaced at any time.
    File(String),
}

/// A verdict, and the ids of the secrets that its `signed_by` indexes refer to.
pub type Opened<'a> = (Result<Delivery<'a>, Rejection>, Vec<i64>);

impl Source {
    /// Sees every change that has committed, whatever the isolation level.
    fn find(name: &str) -> Option<Rc<Self>> {
        if name.len() > MAX_NAME_BYTES {
            return None;
        }
        lock::use_source(name);
        cache::get(name, || Spi::connect(|client| Self::read(client, name)))
    }

    fn read(client: &SpiClient, name: &str) -> Option<Self> {
        let settings = SETTINGS.run_latest(client, &[name.into()]);
        let endpoint = convert::endpoint(&settings.get::<String>(0, 1)?);
        let rows = SECRETS.run_latest(client, &[name.into(), convert::now().into()]);
        let secret = |row| {
            let stored = || secrets::key(&endpoint, rows.get::<String>(row, 3).as_deref(), None);
            Some(Secret {
                id: rows.get(row, 1)?,
                retired_at: rows.get::<TimestampWithTimeZone>(row, 2).map_or(i64::MAX, i64::from),
                value: rows.get(row, 4).map_or_else(|| Value::Stored(stored()), Value::File),
            })
        };
        Some(Self {
            name: name.to_owned(),
            secrets: (0..rows.count).filter_map(secret).collect(),
            settings: settings.bytes(0, 2)?,
            subscribers: settings.bytes(0, 3),
            endpoint,
        })
    }

    /// A source that SQL has already found in this transaction.
    pub fn in_use(name: &str) -> Rc<Self> {
        Self::find(name).unwrap_or_else(|| {
            convert::raise(
                PgSqlErrorCode::ERRCODE_UNDEFINED_OBJECT,
                format!("source {name:?} has just been removed"),
                "Answer 500.",
            )
        })
    }

    /// Verifies a delivery against every active secret.
    pub fn open<'a>(
        &self,
        raw: &'a [u8],
        sig: Option<&str>,
        at: TimestampWithTimeZone,
    ) -> Opened<'a> {
        let (mut ids, mut keys, mut unusable) = (Vec::new(), Vec::new(), None);
        let now = i64::from(convert::now());
        for secret in self.secrets.iter().filter(|secret| secret.retired_at > now) {
            match self.key(secret) {
                Ok(key) => {
                    ids.push(secret.id);
                    keys.push(key);
                }
                Err(flaw) => unusable = Some((secret.id, flaw)),
            }
        }
        let verdict = if keys.is_empty() {
            Err(Cause::NoSecret.into())
        } else {
            self.endpoint.open(raw, sig, &keys, convert::unix_seconds(at))
        };
        let verdict = verdict.map_err(|rejection| match (rejection.cause, unusable) {
            // The secret that cannot be read may be the right one, so the provider must try again.
            (Cause::Mismatch | Cause::NoSecret, Some((id, flaw))) => {
                Cause::UnusableSecret.with(id).and(flaw)
            }
            _ => rejection,
        });
        (verdict, ids)
    }

    fn key(&self, secret: &Secret) -> Result<Key, String> {
        match &secret.value {
            Value::Stored(key) => key.clone(),
            Value::File(path) => secrets::key(&self.endpoint, None, Some(path)),
        }
    }
}

#[pg_extern(sql = false)]
fn use_source(name: Option<&str>) -> Option<Vec<u8>> {
    log::hide_statement();
    Some(Source::find(name?)?.settings.clone())
}

#[pg_extern(sql = false)]
fn subscribers(source: &str) -> Option<Vec<u8>> {
    Source::in_use(source).subscribers.clone()
}

#[pg_extern(sql = false)]
fn hmac_of(source: &str, secret_id: i64, text: &str) -> Option<String> {
    let source = Source::in_use(source);
    let key = source.key(source.secrets.iter().find(|secret| secret.id == secret_id)?).ok()?;
    source.endpoint.hmac(&key, text)
}
