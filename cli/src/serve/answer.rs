//! What the sender is told, and what is logged.

use anyhow::{Error, Result};
use axum::http::StatusCode;
use sqlx::{Row, postgres::PgRow};

use crate::terminal::explain;

#[derive(Default)]
pub struct Answer {
    pub status: StatusCode,
    pub content_type: String,
    pub body: String,
    pub outcome: String,
    pub reason: Option<String>,
    pub hint: Option<String>,
}

impl Answer {
    pub fn failure(status: StatusCode, reason: &str, hint: &str) -> Self {
        let (reason, hint) = (Some(reason.into()), Some(hint.into()));
        let (content_type, outcome) = ("text/plain".into(), "failed".into());
        Self { status, content_type, body: String::new(), outcome, reason, hint }
    }

    pub fn is_recorded(&self) -> bool {
        matches!(self.outcome.as_str(), "accepted" | "duplicate")
    }

    pub fn of_row(row: &PgRow) -> Result<Self> {
        Ok(Self {
            status: StatusCode::from_u16(row.try_get::<i32, _>("http_status")?.try_into()?)?,
            content_type: row.try_get("content_type")?,
            body: row.try_get("body")?,
            outcome: row.try_get("outcome")?,
            reason: row.try_get("reason")?,
            hint: row.try_get("hint")?,
        })
    }

    pub fn of_error(error: &Error) -> Self {
        let (problem, hint) = explain(error);
        match sqlstate(error).as_deref() {
            Some("WH500") => Self::failure(
                StatusCode::INTERNAL_SERVER_ERROR,
                "WH500",
                "Nothing would act on this event, so it was not recorded. The source needs a \
                 subscription (webhook-ledger add-source NAME --consumer C), and no confirm: true.",
            ),
            Some(code) => {
                let text = format!("{problem}. {}", hint.unwrap_or_default());
                Self::failure(StatusCode::INTERNAL_SERVER_ERROR, code, text.trim_end())
            }
            None => Self::failure(StatusCode::SERVICE_UNAVAILABLE, "database_away", &problem),
        }
    }
}

fn sqlstate(error: &Error) -> Option<String> {
    Some(error.downcast_ref::<sqlx::Error>()?.as_database_error()?.code()?.into())
}
