//! Numbers, times and reasons, as people say them.

use jiff::Timestamp;

pub fn number(n: i64) -> String {
    match n {
        ..1000 => n.to_string(),
        _ => format!("{},{:03}", number(n / 1000), n % 1000),
    }
}

pub fn count(n: i64, noun: &str) -> String {
    match (n, noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{} {stem}ries", number(n)),
        _ => format!("{} {noun}s", number(n)),
    }
}

pub fn list(items: impl IntoIterator<Item = impl Into<String>>) -> String {
    let mut items: Vec<String> = items.into_iter().map(Into::into).collect();
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

pub fn length(seconds: i64) -> String {
    match seconds {
        ..120 => count(seconds, "second"),
        120..7200 => count(seconds / 60, "minute"),
        7200..172_800 => count(seconds / 3600, "hour"),
        _ => count(seconds / 86_400, "day"),
    }
}

/// These two take a time as PostgreSQL writes it in JSON.
pub fn clock(time: &str) -> String {
    time.parse::<Timestamp>().map_or(time.into(), |at| at.strftime("%F %T UTC").to_string())
}

pub fn ago(time: &str) -> String {
    match time.parse::<Timestamp>().map(|at| Timestamp::now().as_second() - at.as_second()) {
        Ok(-1..5) => "just now".into(),
        Ok(seconds @ 5..) => format!("{} ago", length(seconds)),
        Ok(seconds) => format!("in {}", length(-seconds)),
        Err(_) => time.into(),
    }
}

/// What a rejection's reason means, and its remedy.
pub fn reason(code: &str) -> [&str; 2] {
    match code {
        "bad_signature" => [
            "The signature did not match",
            "If these are real, the source has the wrong secret, or something changes the body on its way. Add the right secret, then retry them. Otherwise they are forged, and did no harm.",
        ],
        "missing_signature" => [
            "There was no signature",
            "A few are usually scanners, and do no harm. If real events are missing, something on the way drops the signature's header.",
        ],
        "malformed_signature" => [
            "The signature had the wrong form",
            "Check that the source was made for this sender, and that the sender posts to the right address.",
        ],
        "timestamp_out_of_range" => [
            "It was signed too long ago",
            "Check the database's clock, and that nothing queues deliveries on their way. It may also be an old delivery that someone sent again.",
        ],
        "no_active_secret" => {
            ["The source has no secret", "Add a secret to the source, then retry them."]
        }
        "source_paused" => {
            ["The source is paused", "Resume the source before its sender gives up."]
        }
        "unknown_source" => [
            "No source has that name",
            "Check the address in the sender's settings: it ends with the source's name.",
        ],
        "test_event" => [
            "It was a test event",
            "This source takes only live events. If it is meant for testing, set its option test_mode.",
        ],
        "live_event" => [
            "A live event came to a test source",
            "Point the sender's live endpoint at the live source, or turn off this source's option test_mode and retry them.",
        ],
        "wrong_account" => [
            "It was for another account",
            "If the account is yours, add it to the source's option accounts, then retry them.",
        ],
        "wrong_topic" => [
            "It was for another topic",
            "If the topic is yours, add it to the source's option topic_arns, then retry them.",
        ],
        "body_too_large" => [
            "The body was too large",
            "If these are real, raise the source's option max_body_bytes, and have them sent again.",
        ],
        "unreadable_body" => ["The body could not be read", "Set the sender to send JSON."],
        "no_event_id" | "bad_event_id" => [
            "It had no usable id",
            "It came from the real sender. Check the source's option event_id, then retry them.",
        ],
        other => [other, "A kept delivery's hint says more."],
    }
}
