//! Stripe's and Paddle's lists of events.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::time::sleep;
use ureq::http::Request;
use url::Url;

use crate::terminal::hinted;
use crate::{input, web};

const REQUEST_GAP: Duration = Duration::from_millis(100);
const BACKOFF_MS: [u64; 5] = [500, 2000, 8000, 30_000, 0];
const MAX_PAGE_BYTES: u64 = 128 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Sender {
    Stripe,
    Paddle,
}

pub struct Listing {
    pub sender: Sender,
    pub name: &'static str,
    pub days_kept: i64,
    pub is_test: bool,
    url: Url,
    key: String,
    patience: Duration,
}

/// An event, with its bytes as they were listed.
pub struct Listed {
    pub id: String,
    pub raw: Box<RawValue>,
}

#[derive(Deserialize)]
struct Page {
    data: Vec<Box<RawValue>>,
    has_more: Option<bool>,
    #[serde(default)]
    meta: Value,
}

#[derive(Deserialize)]
struct Named {
    #[serde(alias = "event_id")]
    id: String,
}

impl Listing {
    pub fn new(provider: &str, mock: Option<&Url>, patience: Duration) -> Result<Self> {
        let (sender, name, days_kept, variable, path) = match provider {
            "stripe" => (Sender::Stripe, "Stripe", 30, "STRIPE_API_KEY", "/v1/events"),
            "paddle" => (Sender::Paddle, "Paddle", 90, "PADDLE_API_KEY", "/events"),
            _ => bail!("only Stripe and Paddle can be reconciled, and its provider is {provider}"),
        };
        let key = input::secret(variable, &format!("{name}'s API key"))?.trim().to_owned();
        let (is_test, host) = match (sender, &key.splitn(3, '_').collect::<Vec<_>>()[..]) {
            (Sender::Stripe, ["sk" | "rk", "live", _]) => (false, "https://api.stripe.com"),
            (Sender::Stripe, ["sk" | "rk", "test", _]) => (true, "https://api.stripe.com"),
            (Sender::Paddle, ["pdl", "live", _]) => (false, "https://api.paddle.com"),
            (Sender::Paddle, ["pdl", "sdbx", _]) => (true, "https://sandbox-api.paddle.com"),
            _ => bail!(hinted(
                format!("{variable} is not an API key of {name}'s"),
                "Stripe's start with rk_ or sk_, and Paddle's with pdl_. It need only read events."
            )),
        };
        let url = mock.unwrap_or(&Url::parse(host)?).join(path)?;
        Ok(Self { sender, name, days_kept, is_test, url, key, patience })
    }

    /// The events of these seconds that follow `after`, and whether there are more. Stripe gives the
    /// newest first, and Paddle the oldest. Stripe's `delivery_success=false` would miss what we
    /// acknowledged and then lost.
    pub async fn page(
        &self,
        start: i64,
        end: i64,
        after: Option<&str>,
    ) -> Result<(Vec<Listed>, bool)> {
        let mut url = self.url.clone();
        match self.sender {
            Sender::Stripe => url
                .query_pairs_mut()
                .append_pair("limit", "100")
                .append_pair("created[gte]", &start.to_string())
                .append_pair("created[lte]", &end.to_string())
                .extend_pairs(after.map(|id| ("starting_after", id)))
                .finish(),
            Sender::Paddle => url
                .query_pairs_mut()
                .append_pair("per_page", "200")
                .append_pair("order_by", "id[ASC]")
                .append_pair("from", &Timestamp::from_second(start)?.to_string())
                .append_pair("to", &Timestamp::from_second(end + 1)?.to_string())
                .extend_pairs(after.map(|id| ("after", id)))
                .finish(),
        };
        sleep(REQUEST_GAP).await;
        let mut trouble = String::new();
        for backoff_ms in BACKOFF_MS {
            let request =
                Request::get(url.as_str()).header("authorization", format!("Bearer {}", self.key));
            let answer = web::fetch(request.body(Vec::new())?, MAX_PAGE_BYTES, self.patience).await;
            let answer = answer.with_context(|| format!("cannot reach {}", self.name))?;
            // An error's body is not shown, since it can quote the key.
            trouble = match answer.status().as_u16() {
                200 => match read(answer.body())
                    .with_context(|| format!("{}'s answer is no list of events", self.name))?
                {
                    (events, true) if events.last().is_none_or(|last| Some(&*last.id) == after) => {
                        "with an empty page that is not the last".into()
                    }
                    page => return Ok(page),
                },
                status @ (429 | 500..) => status.to_string(),
                status => bail!(hinted(
                    format!("{} answered {status}", self.name),
                    "Check that the API key is current, and may read events."
                )),
            };
            let asked =
                answer.headers().get("retry-after").and_then(|v| v.to_str().ok()?.parse().ok());
            sleep(Duration::from_millis(backoff_ms.max(asked.unwrap_or(0u64).min(60) * 1000)))
                .await;
        }
        bail!("{} keeps answering {trouble}", self.name)
    }
}

fn read(body: &[u8]) -> Option<(Vec<Listed>, bool)> {
    let page: Page = serde_json::from_slice(body).ok()?;
    let has_more = page.has_more.or(page.meta["pagination"]["has_more"].as_bool())?;
    let events = page
        .data
        .into_iter()
        .map(|raw| Some(Listed { id: serde_json::from_str::<Named>(raw.get()).ok()?.id, raw }));
    Some((events.collect::<Option<_>>()?, has_more))
}
