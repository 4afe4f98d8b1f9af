use std::io::{IsTerminal, Read, stdin};
use std::{collections::BTreeMap, fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json, value::RawValue};
use sqlx::PgConnection;
use ureq::http::Request;
use url::Url;

use crate::address::Address;
use crate::database::{Level, Source, open, source};
use crate::terminal::{hinted, say};
use crate::{input, serve, web};

type Headers = BTreeMap<String, String>;

/// Sign a file, or a stored event afresh, and post it
///
/// The secret comes from WEBHOOK_SECRET, or is asked for. A stored event keeps its id and type,
/// so the ledger that it came from calls it a duplicate. It fails unless the answer is 2xx.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-ledger send stripe payment.json --set /id=evt_2
  webhook-ledger send stripe --event evt_1 --to http://localhost:3000/hooks/stripe
  webhook-ledger send github push.json --header X-GitHub-Event:push")]
pub struct Args {
    source: String,
    /// The body [default: standard input]
    file: Option<PathBuf>,
    /// Send this stored event
    #[arg(long, value_name = "ID", conflicts_with = "file")]
    event: Option<String>,
    /// Change a field first. Repeat it for more.
    #[arg(long = "set", value_name = "POINTER=JSON", value_parser = input::setting)]
    changes: Vec<(String, Box<RawValue>)>,
    /// Add a header. Repeat it for more.
    #[arg(long = "header", value_name = "NAME:VALUE", value_parser = header)]
    headers: Vec<(String, String)>,
    /// Where to post it. With no path, that is /webhooks/SOURCE. [default: serve's address]
    #[arg(long, value_name = "URL")]
    to: Option<String>,
    /// Allow a host other than this one
    #[arg(long)]
    yes: bool,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("it needs a colon, as in X-Topic:paid")?;
    Ok((name.trim().to_lowercase(), value.trim().into()))
}

pub async fn run(args: Args, address: Address) -> Result<()> {
    let url = destination(&args)?;
    let mut db = open(&address, Level::Read).await?;
    let source = source(&mut db, &args.source).await?;
    let (mut body, mut headers) = match &args.event {
        Some(id) => stored(&mut db, &args.source, &source, id).await?,
        None => (read(args.file)?, Headers::new()),
    };
    for (pointer, value) in &args.changes {
        body = change(&mut db, &body, pointer, value).await?;
    }
    if let (Some(_), Some(batch)) = (&args.event, source.definition["batch"].as_str()) {
        body = as_batch(body, batch);
    }
    let is_replay = args.changes.is_empty() && args.headers.is_empty();
    headers.extend(args.headers);
    let secret = input::secret("WEBHOOK_SECRET", "the signing secret")?;
    let signed: String = sqlx::query_scalar("SELECT webhook.sign_delivery($1, $2, $3, $4 || $5)")
        .bind(&source.provider)
        .bind(&body)
        .bind(&secret)
        .bind(&source.options)
        .bind(json!({"headers": headers}))
        .fetch_one(&mut db)
        .await?;
    if let Some(id) = args.event.as_ref().filter(|_| is_replay) {
        let query = "SELECT EXISTS (
            SELECT FROM webhook.inspect_delivery($1, $2, $3, $4, $5) sent, webhook.events e
            WHERE e.source = $6 AND e.event_id = $7 AND sent.verified AND sent.event_type IS DISTINCT FROM e.event_type)";
        let call = sqlx::query_scalar(query)
            .bind(&source.provider)
            .bind(&body)
            .bind(&signed)
            .bind(&secret);
        let differs: bool =
            call.bind(&source.options).bind(&args.source).bind(id).fetch_one(&mut db).await?;
        let hint = "Part of it came in a header that was not kept. Give that with --header.";
        ensure!(!differs, hinted("the event would lose its type", hint));
    }
    let mut headers: Headers = serde_json::from_str(&signed)?;
    headers.entry("content-type".into()).or_insert("application/json".into());

    let request = headers.iter().fold(Request::post(url.as_str()), |r, (k, v)| r.header(k, v));
    let request = request.body(body).context("a header is not valid")?;
    // The rest of a URL may hold a password or a token.
    let place = url.origin().ascii_serialization() + url.path();
    let answer = web::fetch(request, 16 << 20, Duration::from_secs(30)).await.map_err(|error| {
        let hint = "Start `webhook-ledger serve`, or name your own receiver with --to.";
        hinted(format!("cannot post to {place}: {error}"), hint)
    })?;
    say(format!("{place} answered {}", answer.status()))?;
    let text = String::from_utf8_lossy(answer.body());
    text[..text.floor_char_boundary(2000)].lines().try_for_each(say)?;
    let hint = "The receiver's log says why, and `webhook-ledger tail` shows rejections.";
    ensure!(answer.status().is_success(), hinted("the delivery was not taken", hint));
    Ok(())
}

fn destination(args: &Args) -> Result<Url> {
    let text = args.to.as_deref().unwrap_or(serve::ADDRESS);
    let text = if text.contains("://") { text.into() } else { format!("http://{text}") };
    let Some(mut url) =
        Url::parse(&text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
    else {
        bail!(hinted("--to is not a web address", "Write it like http://localhost:3000/hooks."))
    };
    if url.path() == "/"
        && !text.ends_with('/')
        && let Ok(mut path) = url.path_segments_mut()
    {
        path.clear().extend(["webhooks", &args.source]);
    }
    ensure!(
        args.yes || web::is_loopback(&url),
        hinted(
            format!("{} is not this machine", url.host_str().unwrap_or_default()),
            "A receiver there would take the event as real. If you mean that, add --yes."
        )
    );
    Ok(url)
}

fn read(file: Option<PathBuf>) -> Result<Vec<u8>> {
    if let Some(path) = file.filter(|path| path.as_os_str() != "-") {
        return fs::read(&path).with_context(|| format!("cannot read {}", path.display()));
    }
    let mut body = Vec::new();
    if !stdin().is_terminal() {
        stdin().read_to_end(&mut body)?;
    }
    let hint = "Name a file that holds the body, or a stored event with --event ID.";
    ensure!(!body.is_empty(), hinted("there is nothing to send", hint));
    Ok(body)
}

/// Its body, and the headers that it came with, as far as the ledger knows them.
async fn stored(
    db: &mut PgConnection,
    name: &str,
    source: &Source,
    id: &str,
) -> Result<(Vec<u8>, Headers)> {
    let query = "SELECT raw, event_type, to_json(occurred_at) #>> '{}', webhook.event_headers(source, event_id)
                 FROM webhook.events WHERE source = $1 AND event_id = $2";
    let found = sqlx::query_as(query).bind(name).bind(id).fetch_optional(db).await?;
    let Some((raw, event_type, time, kept)): Option<(Option<Vec<u8>>, _, _, Value)> = found else {
        let hint = "`webhook-ledger trace ID` finds the events of a payment or a customer.";
        bail!(hinted(format!("source \"{name}\" has no event \"{id}\""), hint))
    };
    let raw = raw.with_context(|| format!("the body of event \"{id}\" is not kept"))?;
    let mut headers: Headers = serde_json::from_value(kept)?;
    for (field, value) in [("id", Some(id.to_owned())), ("type", event_type), ("time", time)] {
        let field = &source.definition[field];
        let places = field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice);
        let name =
            places.iter().find_map(|p| p.as_str()?.strip_prefix("header:")?.split('|').next());
        headers.extend(name.map(str::to_lowercase).zip(value));
    }
    Ok((raw, headers))
}

fn steps(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}

/// The ledger stores each event of a batch alone.
fn as_batch(event: Vec<u8>, pointer: &str) -> Vec<u8> {
    steps(pointer).iter().rev().fold([b"[", &event[..], b"]"].concat(), |inner, key| {
        [format!("{{{}:", json!(key)).as_bytes(), &inner, b"}"].concat()
    })
}

/// PostgreSQL does it, since it keeps every digit of a number.
async fn change(
    db: &mut PgConnection,
    body: &[u8],
    pointer: &str,
    value: &RawValue,
) -> Result<Vec<u8>> {
    let failure = |why| {
        hinted(
            format!("cannot set {pointer}: {why}"),
            "Write it like --set /data/object/amount=500.",
        )
    };
    ensure!(pointer.starts_with('/'), failure("a pointer starts with /"));
    let query = "SELECT convert_to(changed::text, 'UTF8'), changed #> $2 IS NOT NULL
                 FROM jsonb_set(webhook.payload($1), $2, $3::jsonb) changed";
    let call = sqlx::query_as(query).bind(body).bind(steps(pointer)).bind(value.get());
    match call.fetch_one(db).await.with_context(|| format!("cannot set {pointer}"))? {
        (Some(changed), true) => Ok(changed),
        (Some(_), false) => Err(failure("the body lacks what would hold it")),
        (None, _) => Err(failure("the body is not JSON")),
    }
}
