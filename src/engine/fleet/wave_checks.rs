//! Making sure that an edit is judged against the lower waves of the same apply.
//!
//! `apply` writes the lower waves first, but each type has its own watch, so the new Deployment can be heard of before
//! the new Job. A list that begins after the edit was heard of has them all. Once the cache agrees with such a list, it
//! is late enough.

use std::collections::{BTreeMap, BTreeSet};

use super::watches::Watches;
use crate::{
    api::{Meta, error::Error, names},
    engine::{
        agenda::{Agenda, Item, Running},
        task::{Task, TaskId},
        time::Backoff,
    },
    plan::{
        holds::Holds,
        host::{Host, fingerprint},
        key::Key,
        waves::{AppKey, Order, Place},
    },
};

/// Of the applications that have edits to check.
#[derive(Default)]
pub struct WaveChecks(BTreeMap<AppKey, Check>);

/// The edits of one application that have yet to be checked.
#[derive(Default)]
struct Check {
    waiting: BTreeSet<Key>,
    /// The list that is under way, and the edits that were heard of before it began.
    listing: Option<(Running, BTreeSet<Key>)>,
    backoff: Option<Backoff>,
}

impl Check {
    fn has(&self, key: &Key) -> bool {
        let is_being_listed = self
            .listing
            .as_ref()
            .is_some_and(|(_, keys)| keys.contains(key));
        is_being_listed || self.waiting.contains(key)
    }
}

impl WaveChecks {
    pub fn edited(&mut self, key: &Key, holds: &mut Holds) {
        if let Some(order) = holds.waves().order(key)
            && !order.after.is_empty()
        {
            let check = self.0.entry(order.app.clone()).or_default();
            check.waiting.insert(key.clone());
            holds.set_waves_checked(key, false);
        }
    }

    /// Whether every check that is left has been tried this often.
    pub fn are_settled(&self, attempts: u32) -> bool {
        let mut backoffs = self.0.values().map(|check| check.backoff);
        backoffs.all(|backoff| backoff.is_some_and(|backoff| backoff.attempts >= attempts))
    }

    /// Lists the lower waves of the edits that are waiting.
    pub fn start(&mut self, holds: &Holds, watches: &Watches, agenda: &mut Agenda) {
        for (app, check) in &mut self.0 {
            let is_early = check
                .backoff
                .is_some_and(|backoff| backoff.until > agenda.now.instant);
            if check.listing.is_some() || is_early {
                continue;
            }
            let edits = std::mem::take(&mut check.waiting);
            // A type that is followed only from later on is listed then.
            let places = places_before(holds, &edits)
                .into_iter()
                .filter_map(|place| {
                    Some((watches.kind(&place.kind)?.clone(), place.namespace.clone()))
                });
            let selector = format!("{}={}", names::APP, app.name);
            let task = Task::ListWaves(app.clone(), selector, places.collect());
            check.listing = Some((agenda.start(task), edits));
        }
    }

    pub fn listed(
        &mut self,
        task: TaskId,
        app: &AppKey,
        listed: Result<Vec<(Key, Meta)>, Error>,
        host: &Host,
        holds: &mut Holds,
        agenda: &mut Agenda,
    ) {
        let Some(check) = self.0.get_mut(app) else {
            return;
        };
        let Some((_, edits)) = check.listing.take_if(|(running, _)| running.is(task)) else {
            return;
        };
        let first_stale = match listed {
            Ok(listed) => first_stale_wave(host, holds, app, &edits, &listed),
            Err(error) => {
                tracing::warn!("cannot list the waves of {:?}: {error}", app.name);
                Some(i64::MIN)
            }
        };
        let is_early = |key: &Key| {
            let waves = first_stale.zip(holds.waves().order(key));
            waves.is_some_and(|(stale, order)| stale < order.wave)
        };
        let (early, checked): (Vec<_>, Vec<_>) = edits.into_iter().partition(is_early);

        check.backoff = early.first().map(|key| {
            let backoff = Backoff::after(check.backoff, agenda.now.instant);
            agenda.add_at(backoff.until, Item::Object(key.clone()));
            backoff
        });
        check.waiting.extend(early);
        if check.waiting.is_empty() {
            self.0.remove(app);
        }
        for key in checked {
            let is_edited_again = self.0.values().any(|check| check.has(&key));
            if !is_edited_again {
                holds.set_waves_checked(&key, true);
            }
            agenda.add(Item::Object(key));
        }
    }
}

fn places_before<'a>(holds: &'a Holds, edits: &BTreeSet<Key>) -> BTreeSet<&'a Place> {
    let orders = edits.iter().filter_map(|key| holds.waves().order(key));
    orders.flat_map(|order| &order.after).collect()
}

/// The lowest wave in which the cache and a list disagree.
fn first_stale_wave(
    host: &Host,
    holds: &Holds,
    app: &AppKey,
    edits: &BTreeSet<Key>,
    listed: &[(Key, Meta)],
) -> Option<i64> {
    let places = places_before(holds, edits);
    let is_listed = |key: &Key| {
        let mut places = places.iter();
        places.any(|place| *place.kind == *key.kind && *place.namespace == *key.namespace)
    };
    let cached: BTreeSet<_> = holds
        .waves()
        .objects(app)
        .filter(|(_, key)| is_listed(key))
        .filter_map(|(wave, key)| Some((*wave, key, fingerprint(&host.find(key)?.object.metadata))))
        .collect();
    let listed: BTreeSet<_> = listed
        .iter()
        .filter_map(|(key, object)| {
            let order = Order::of(object).filter(|order| order.app == *app)?;
            Some((order.wave, key, fingerprint(object)))
        })
        .collect();
    cached
        .symmetric_difference(&listed)
        .map(|(wave, ..)| *wave)
        .min()
}
