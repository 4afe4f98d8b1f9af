//! The buttons. One that can do harm first shows a warning, and each then says what it did.

use std::sync::mpsc;

use anyhow::Result;
use axum::extract::{Form, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::form_urlencoded::Serializer;

use super::page::Params;
use super::{Console, Shared};
use crate::database::value;
use crate::notices;
use crate::words::count;

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Retry,
    Replay,
    Cancel,
    Pause,
    Resume,
    RetryRejected,
}

#[derive(Deserialize)]
pub struct Press {
    action: Action,
    #[serde(default)]
    token: String,
    /// The warning has been seen.
    #[serde(default)]
    sure: bool,
}

/// In these, $1 is the consumer, $2 the source and $3 the event.
const JOBS: &str = "webhook.unfinished_jobs j WHERE consumer = $1 AND ($2 IS NULL OR source = $2) AND ($3 IS NULL OR event_id = $3)";
/// An empty source names the subscription to every source, and none names all of the consumer's.
const SUBSCRIPTIONS: &str =
    "webhook.subscriptions WHERE consumer = $1 AND ($2 IS NULL OR coalesce(source, '') = $2)";

impl Action {
    /// Counts what there is to warn of.
    fn risk(self) -> Option<String> {
        Some(match self {
            // Naming its event revives a job even past retry_for_seconds.
            Action::Retry => format!(
                "SELECT count(*) FROM {JOBS} AND $3 IS NOT NULL AND state = 'dead' AND (
                     SELECT j.created_at < now() - nullif(s.retry_for_seconds, 0) * interval '1 second' FROM webhook.subscriptions s
                     WHERE s.consumer = $1 AND (s.source = j.source OR s.source IS NULL) ORDER BY s.source LIMIT 1)"
            ),
            Action::Replay => "SELECT 1".into(),
            Action::Cancel => format!("SELECT greatest(count(*), 1) FROM {JOBS} AND (state = 'dead' OR $3 IS NOT NULL)"),
            Action::Pause => format!("SELECT count(*) FROM {SUBSCRIPTIONS} AND NOT paused"),
            Action::Resume | Action::RetryRejected => return None,
        })
    }

    /// Does it, and counts what it touched.
    fn call(self) -> String {
        let set_paused = |to| {
            format!(
                "SELECT count(webhook.alter_subscription(consumer, source, '{{\"paused\": {to}}}'))
                 FROM (SELECT * FROM {SUBSCRIPTIONS} AND paused <> {to} ORDER BY source) s"
            )
        };
        match self {
            Action::Retry => "SELECT webhook.requeue_jobs($1, $2, $3)".into(),
            Action::Replay => "SELECT webhook.replay_jobs($1, $2, event_id => $3)".into(),
            Action::Cancel => "SELECT webhook.cancel_jobs($1, $2, $3)".into(),
            Action::Pause => set_paused(true),
            Action::Resume => set_paused(false),
            Action::RetryRejected => "SELECT webhook.retry_rejected($2)".into(),
        }
    }

    fn report(self, n: i64, params: &Params) -> String {
        let consumer = params.consumer.as_deref().unwrap_or_default();
        let (jobs, subscriptions) = (count(n, "job"), count(n, "subscription"));
        match self {
            Action::RetryRejected if n == 0 => "That made no new event.".into(),
            Action::RetryRejected => format!("Recorded {}.", count(n, "new event")),
            Action::Retry if n == 0 => {
                format!("No job of \"{consumer}\" could be brought forward.")
            }
            _ if n == 0 => "Nothing changed: there was nothing left to do that to.".into(),
            Action::Retry => format!("\"{consumer}\" will try {jobs} again now."),
            Action::Replay => format!("\"{consumer}\" will run {jobs} once more."),
            Action::Cancel => format!("Cancelled {jobs} of \"{consumer}\"."),
            Action::Pause => format!("Paused {subscriptions} of \"{consumer}\"."),
            Action::Resume => format!("Resumed {subscriptions} of \"{consumer}\"."),
        }
    }
}

pub async fn act(
    State(console): Shared,
    Query(params): Query<Params>,
    Form(press): Form<Press>,
) -> Response {
    // A page on another port of this machine sends our cookie too, but cannot know the token.
    if !console.is_token(&press.token) {
        return (StatusCode::FORBIDDEN, "That page is out of date. Go back, and load it again.\n")
            .into_response();
    } else if !console.is_admin {
        return (StatusCode::FORBIDDEN, "That needs a role with level admin.\n").into_response();
    }
    match perform(&console, &params, press).await {
        Ok(response) => response,
        Err(error) => console.trouble(&error).await,
    }
}

async fn perform(
    console: &Console,
    params: &Params,
    Press { action, sure, .. }: Press,
) -> Result<Response> {
    let values = [params.consumer.as_deref(), params.source.as_deref(), params.id.as_deref()];
    let link = |path: &str, pairs: &[(&str, &str)]| {
        format!("{path}?{}", Serializer::new(String::new()).extend_pairs(pairs).finish())
    };
    let back = match values {
        [_, Some(source), Some(id)] => link("/event", &[("source", source), ("id", id)]),
        [Some(consumer), ..] => link("/jobs", &[("consumer", consumer)]),
        _ => "/rejections".into(),
    };
    if let Some(query) = action.risk().filter(|_| !sure)
        && let touched @ 1i64.. = value(&console.db, &query, &values).await?
    {
        let content = json!({"action": action, "touched": touched, "back": back});
        return Ok(console.render(StatusCode::OK, "warning", params, content).await);
    }
    let (keep, notes) = mpsc::channel();
    let query = action.call();
    let touched =
        notices::taken(move |note| drop(keep.send(note)), value(&console.db, &query, &values))
            .await?;
    let mut report = action.report(touched, params);
    for note in notes.try_iter() {
        report += &format!(" The ledger {note}.");
        if let Action::Retry = action {
            report += " Check each with the outside service, and retry it by itself.";
        }
    }
    *console.done.lock().await = Some(report);
    Ok(Redirect::to(&back).into_response())
}
