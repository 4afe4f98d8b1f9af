//! The receiver: a request's bytes and headers go to `receive`, and its answer goes back.

mod answer;
mod body;
mod writers;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Result;
use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use jiff::Timestamp;
use sqlx::Connection;
use tokio::time::Instant;

use crate::address::Address;
use crate::database::{Level, open};
use crate::terminal::{note, say};
use crate::{input, listen};
use answer::Answer;
use body::Bodies;
use writers::{Delivery, Writers};

pub const ADDRESS: &str = "127.0.0.1:8480";

/// Receive webhooks at POST /webhooks/SOURCE
///
/// It answers 200 only after the commit, and logs a line for each delivery. GET /healthz says
/// whether the database answers. It speaks plain HTTP, so put it behind a proxy that has TLS.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-ledger serve
  webhook-ledger serve --listen 0.0.0.0:8480")]
pub struct Args {
    #[arg(long, value_name = "ADDR", default_value = ADDRESS, value_parser = input::listen_address)]
    listen: SocketAddr,
    /// The most connections to the database
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pool: u32,
    /// Clients at one time. Others wait their turn.
    #[arg(long, value_name = "N", default_value_t = 900, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    max_connections: u32,
    /// The largest body to read, in MiB. Each source has its own limit too.
    #[arg(long, value_name = "MIB", default_value_t = 25, value_parser = clap::value_parser!(u32).range(1..=256))]
    max_body: u32,
    /// The time allowed for a request's headers, for its body, and for the database, each
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = input::duration)]
    timeout: Duration,
}

struct Receiver {
    bodies: Bodies,
    writers: Writers,
}

pub async fn run(args: Args, address: Address) -> Result<()> {
    open(&address, Level::Ingest).await?.close().await?;
    let receiver = Receiver {
        bodies: Bodies::new((args.max_body as usize) << 20, args.timeout),
        writers: Writers::start(&address, args.pool, args.max_connections, args.timeout),
    };
    let routes = Router::new()
        .route("/webhooks/{source}", post(deliver))
        .route("/webhooks/{source}/", post(deliver))
        .route("/healthz", get(health))
        .fallback((StatusCode::NOT_FOUND, "Deliveries go to POST /webhooks/<source>.\n"))
        .with_state(Arc::new(receiver));
    let (listener, stop) = (listen::bind(args.listen).await?, listen::stop_signal()?);
    note(format!("Receiving at http://{}/webhooks/<source>", listener.local_addr()?));
    listen::serve(listener, routes, args.max_connections, args.timeout, stop).await
}

async fn health(State(receiver): State<Arc<Receiver>>) -> (StatusCode, &'static str) {
    match receiver.writers.ask(None).await.status {
        StatusCode::OK => (StatusCode::OK, "ok\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n"),
    }
}

async fn deliver(
    State(receiver): State<Arc<Receiver>>,
    Path(source): Path<String>,
    request: Request,
) -> Response {
    let started = Instant::now();
    // PostgreSQL's text cannot hold a NUL.
    let source = source.replace('\0', "\u{fffd}");
    let (head, body) = request.into_parts();
    let pairs = head.headers.iter().map(|(name, value)| {
        serde_json::json!([name.as_str(), String::from_utf8_lossy(value.as_bytes())])
    });
    let headers = serde_json::Value::from_iter(pairs).to_string();
    let answer = match receiver.bodies.read(body).await {
        Ok(body) => {
            receiver.writers.ask(Some(Delivery { source: source.clone(), headers, body })).await
        }
        Err(refusal) => refusal,
    };
    log(&source, &answer, started.elapsed());
    let content_type = [(header::CONTENT_TYPE, answer.content_type)];
    (answer.status, content_type, answer.body).into_response()
}

fn log(source: &str, answer: &Answer, took: Duration) {
    let mut line = format!(
        "{:.3} source={:?} status={} outcome={} ms={}",
        Timestamp::now(),
        &source[..source.floor_char_boundary(128)],
        answer.status.as_u16(),
        answer.outcome,
        took.as_millis()
    );
    if let Some(reason) = &answer.reason {
        line += &format!(" reason={reason}");
    }
    if let Some(hint) = &answer.hint {
        line += &format!(" hint={hint:?}");
    }
    // A log that cannot be written is no reason to refuse a payment.
    let _ = say(line);
}
