//! Connecting, checking that the ledger can serve a command, and asking for rows as JSON.

use std::time::Duration;

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection, PgExecutor};
use tokio::time::timeout;

use crate::address::{self, Address};
use crate::terminal::{explain, hinted};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Copy)]
pub enum Level {
    Ingest,
    Read,
    Admin,
}

impl Level {
    /// Its name, and a call that only it may make.
    fn parts(self) -> (&'static str, &'static str) {
        match self {
            Level::Ingest => ("ingest", "webhook.receive"),
            Level::Read => ("read", "webhook.trace"),
            Level::Admin => ("admin", "webhook.requeue_jobs"),
        }
    }
}

pub async fn connect(address: &Address) -> Result<PgConnection> {
    let cause = match timeout(Duration::from_secs(10), PgConnection::connect_with(address)).await {
        Ok(Ok(db)) => return Ok(db),
        Ok(Err(error)) => explain(&error.into()).0,
        Err(_) => "no answer in 10 seconds".into(),
    };
    let host = address.get_socket().and_then(|path| path.to_str()).unwrap_or(address.get_host());
    let port = address.get_port();
    bail!(hinted(format!("cannot connect to PostgreSQL at {host}:{port}: {cause}"), address::HINT))
}

/// A connection to a ledger of this release or a later one, by a role that has the level.
pub async fn open(address: &Address, level: Level) -> Result<PgConnection> {
    let mut db = connect(address).await?;
    let Some(ledger) = installed(&mut db).await? else {
        let name: String = value(&mut db, "SELECT current_database()", &[]).await?;
        bail!(hinted(
            format!("database \"{name}\" has no ledger"),
            "Run `webhook-ledger install`, or point DATABASE_URL at the database that has it."
        ))
    };
    ledger.require_current()?;
    if !has_level(&mut db, level).await? {
        let query = "SELECT ARRAY[current_user, quote_literal(quote_ident(current_user))]";
        let ([role, quoted], name): ([String; 2], _) =
            (value(&mut db, query, &[]).await?, level.parts().0);
        bail!(hinted(
            format!("role \"{role}\" lacks level {name}"),
            format!(
                "Have the ledger's owner run: SELECT webhook.grant_access({quoted}, '{name}');"
            )
        ))
    }
    Ok(db)
}

pub async fn has_level(db: impl PgExecutor<'_>, level: Level) -> Result<bool> {
    value(db, "SELECT has_function_privilege($1::regproc, 'EXECUTE')", &[Some(level.parts().1)])
        .await
}

#[derive(serde::Deserialize)]
pub struct Ledger {
    pub version: String,
    pub edition: String,
}

impl Ledger {
    pub fn require_current(&self) -> Result<()> {
        let numbers = |text: &str| text.split('.').map(|n| n.parse().ok()).collect();
        let (theirs, ours): (Vec<Option<u32>>, Vec<_>) = (numbers(&self.version), numbers(VERSION));
        if theirs >= ours {
            return Ok(());
        }
        bail!(hinted(
            format!("the ledger is at {}, and this program needs {VERSION}", self.version),
            match &*self.edition {
                "sql" => "Run `webhook-ledger install` as the ledger's owner.",
                _ => "Install the new extension, and run: ALTER EXTENSION webhook_ledger UPDATE;",
            }
        ))
    }
}

pub async fn installed(db: &mut PgConnection) -> Result<Option<Ledger>> {
    let native = "SELECT extversion AS version, 'native' AS edition
                  FROM pg_extension WHERE extname = 'webhook_ledger'";
    let mut found = rows(&mut *db, native, &[]).await?;
    let is_there = "SELECT to_regproc('webhook.version') IS NOT NULL";
    if found.is_empty() && value(&mut *db, is_there, &[]).await? {
        found = rows(db, "SELECT * FROM webhook.version()", &[]).await?;
    }
    Ok(found.pop())
}

/// The one value that a query gives. Parameters are text, and each run is planned for its own.
pub async fn value<T: DeserializeOwned>(
    db: impl PgExecutor<'_>,
    query: &str,
    params: &[Option<&str>],
) -> Result<T> {
    let wrapped = format!("SELECT coalesce(to_json(({query}))::text, 'null')");
    let mut statement = sqlx::query_scalar(AssertSqlSafe(wrapped)).persistent(false);
    for param in params {
        statement = statement.bind(*param);
    }
    let json: String = statement.fetch_one(db).await?;
    Ok(serde_json::from_str(&json)?)
}

pub async fn rows<T: DeserializeOwned>(
    db: impl PgExecutor<'_>,
    query: &str,
    params: &[Option<&str>],
) -> Result<Vec<T>> {
    value(db, &format!("SELECT coalesce(json_agg(r), '[]') FROM ({query}) r"), params).await
}

#[derive(serde::Deserialize)]
pub struct Source {
    pub provider: String,
    pub options: Value,
    pub definition: Value,
}

pub async fn source(db: &mut PgConnection, name: &str) -> Result<Source> {
    let query = "SELECT provider, s.options, p.definition
                 FROM webhook.sources s LEFT JOIN webhook.providers p USING (provider)
                 WHERE s.source = $1";
    rows(db, query, &[Some(name)]).await?.pop().ok_or_else(|| {
        hinted(
            format!("there is no source \"{name}\""),
            "`webhook-ledger console` lists the sources, and `webhook-ledger add-source` makes one.",
        )
    })
}
