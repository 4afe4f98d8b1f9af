//! What a transaction owes at its commit: counts to write, and events that wait for `confirm()`.
//!
//! A rollback to a savepoint undoes either, so each open subtransaction has a share of its own.

use std::cell::RefCell;
use std::collections::BTreeMap;

use pgrx::pg_sys::SubTransactionId;
use pgrx::prelude::*;

use crate::convert;

const MICROS_PER_HOUR: i64 = 3_600_000_000;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub source: String,
    pub kind: String,
    pub secret_id: i64,
    hour: i64,
}

#[derive(Default)]
pub struct Count {
    pub calls: i64,
    pub last_at: i64,
}

#[derive(Clone, Default)]
pub struct Unconfirmed {
    pub events: i32,
    /// That of the latest.
    pub source: String,
}

#[derive(Default)]
pub struct Pending {
    pub counts: BTreeMap<Key, Count>,
    /// For the whole transaction so far. `None` if this share has not changed it.
    pub unconfirmed: Option<Unconfirmed>,
    /// The extension's owner. We are called as that role; the commit is not.
    pub owner: pg_sys::Oid,
}

thread_local! {
    /// The innermost last.
    static SHARES: RefCell<Vec<(SubTransactionId, Pending)>> = const { RefCell::new(Vec::new()) };
}

/// `kind` is `duplicate` or a rejection's reason.
#[pg_extern(sql = false)]
fn count(source: String, kind: String, secret_id: Option<i64>) {
    let last_at = i64::from(convert::now());
    let key =
        Key { source, kind, secret_id: secret_id.unwrap_or(0), hour: last_at / MICROS_PER_HOUR };
    add_here(Pending { counts: [(key, Count { calls: 1, last_at })].into(), ..Pending::default() });
}

#[pg_extern(sql = false)]
fn await_confirmation(source: &str, events: i32) {
    let events = unconfirmed_events().saturating_add(events);
    let unconfirmed = Some(Unconfirmed { events, source: source.to_owned() });
    add_here(Pending { unconfirmed, ..Pending::default() });
}

#[pg_extern(sql = false)]
fn confirm() -> i32 {
    let events = unconfirmed_events();
    add_here(Pending { unconfirmed: Some(Unconfirmed::default()), ..Pending::default() });
    events
}

fn unconfirmed_events() -> i32 {
    SHARES.with_borrow(|shares| {
        shares
            .iter()
            .rev()
            .find_map(|(_, share)| share.unconfirmed.as_ref())
            .map_or(0, |u| u.events)
    })
}

pub fn hand_over(child: SubTransactionId, parent: SubTransactionId) {
    if let Some(share) = take(child) {
        add(parent, share);
    }
}

pub fn take(subtransaction: SubTransactionId) -> Option<Pending> {
    SHARES.with_borrow_mut(|open| open.pop_if(|(id, _)| *id == subtransaction)).map(|top| top.1)
}

/// At a commit every subtransaction has ended, so there is one share at most.
pub fn take_all() -> Option<Pending> {
    SHARES.take().pop().map(|(_, share)| share)
}

fn add_here(more: Pending) {
    // SAFETY: both only read globals of the backend.
    let (current, owner) = unsafe { (pg_sys::GetCurrentSubTransactionId(), pg_sys::GetUserId()) };
    add(current, Pending { owner, ..more });
}

fn add(subtransaction: SubTransactionId, more: Pending) {
    let mut share = take(subtransaction).unwrap_or_default();
    for (key, Count { calls, last_at }) in more.counts {
        let count = share.counts.entry(key).or_default();
        *count = Count { calls: count.calls + calls, last_at: count.last_at.max(last_at) };
    }
    share.unconfirmed = more.unconfirmed.or(share.unconfirmed);
    share.owner = more.owner;
    SHARES.with_borrow_mut(|open| open.push((subtransaction, share)));
}
