//! Pages for a person who writes no SQL. They are made on the server, and run no script.

mod access;
mod actions;
mod event;
mod jobs;
mod overview;
mod page;
mod rejections;
mod search;
mod survey;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use axum::extract::State;
use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use sqlx::{Connection, PgPool, postgres::PgPoolOptions};
use tokio::sync::Mutex;

use crate::address::Address;
use crate::database::{Level, has_level, open, value};
use crate::doctor::{FINDINGS, Finding};
use crate::terminal::{explain, hinted, note, say};
use crate::{input, listen};
use survey::Survey;

/// Look into the ledger in a browser, and retry what failed
///
/// It prints a link that holds a token. A role with level admin also gets buttons.
/// GET /metrics needs no token, and is for Prometheus.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-ledger console
  ssh -L 8481:localhost:8481 server webhook-ledger console")]
pub struct Args {
    /// A port, or an address on loopback
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8481", value_parser = input::listen_address)]
    listen: SocketAddr,
}

struct Console {
    db: PgPool,
    database: String,
    is_admin: bool,
    token: String,
    /// A browser shares cookies between ports, so its name has ours.
    cookie: String,
    templates: minijinja::Environment<'static>,
    sources: Survey<overview::Source>,
    findings: Survey<Finding>,
    /// What the last button did, until a page has said so.
    done: Mutex<Option<String>>,
    scraping: Mutex<()>,
}

type Shared = State<Arc<Console>>;

pub async fn run(args: Args, address: Address) -> Result<()> {
    let hint = "To reach it from elsewhere, forward its port: ssh -L 8481:localhost:8481 HOST";
    ensure!(args.listen.ip().is_loopback(), hinted("the console listens on loopback only", hint));
    let mut first = open(&address, Level::Read).await?;
    let is_admin = has_level(&mut first, Level::Admin).await?;
    let database = value(&mut first, "SELECT current_database()", &[]).await?;
    first.close().await?;

    let db = PgPoolOptions::new()
        .max_connections(6)
        .acquire_timeout(Duration::from_secs(5))
        // Compiling a page's query takes longer than running it.
        .after_connect(|db, _| {
            Box::pin(async { sqlx::raw_sql("SET jit = off").execute(db).await.map(drop) })
        })
        .connect_lazy_with(address);
    let (listener, stop) = (listen::bind(args.listen).await?, listen::stop_signal()?);
    let place = listener.local_addr()?;
    let console = Arc::new(Console {
        sources: Survey::start(db.clone(), overview::SOURCES),
        findings: Survey::start(db.clone(), FINDINGS),
        token: access::new_token()?,
        cookie: format!("webhook_ledger_{}", place.port()),
        templates: page::templates()?,
        done: Mutex::default(),
        scraping: Mutex::default(),
        db,
        database,
        is_admin,
    });
    let style = ([(CONTENT_TYPE, "text/css")], include_str!("../../templates/style.css"));
    let routes = Router::new()
        .route("/", get(overview::page))
        .route("/checks", get(overview::checks))
        .route("/search", get(search::page))
        .route("/events", get(event::list))
        .route("/event", get(event::page))
        .route("/body", get(event::download))
        .route("/jobs", get(jobs::page))
        .route("/rejections", get(rejections::page))
        .route("/rejected", get(rejections::kept))
        .route("/act", post(actions::act))
        .route("/style.css", get(style))
        .route("/metrics", get(metrics))
        .fallback(page::not_found)
        .layer(middleware::from_fn_with_state(console.clone(), access::guard))
        .with_state(console.clone());
    say(format!("http://{place}/?token={}", console.token))?;
    note("Open that link, and keep it to yourself. Ctrl-C stops the console.");
    listen::serve(listener, routes, 100, Duration::from_secs(10), stop).await
}

async fn metrics(State(console): Shared) -> Response {
    // It needs no token, so it gets only one connection.
    let _turn = console.scraping.lock().await;
    match value::<String>(&console.db, "SELECT webhook.metrics()", &[]).await {
        Ok(text) => {
            ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
        }
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, explain(&error).0).into_response(),
    }
}
