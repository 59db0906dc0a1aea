//! The objects of each application by wave, and which of them are not ready in each member.

use std::collections::{BTreeMap, BTreeSet};

use super::wave_check::WaveCheck;
use crate::{
    engine::{
        agenda::{Agenda, Item},
        key::{Key, Name},
    },
    plan::waves::{AppKey, Order},
};

#[derive(Default)]
pub struct Waves {
    orders: BTreeMap<Key, Order>,
    apps: BTreeMap<AppKey, App>,
    /// Only of the applications that have edits to check.
    pub checks: BTreeMap<AppKey, WaveCheck>,
}

/// Objects in the order of their waves.
type ByWave = BTreeSet<(i64, Key)>;

#[derive(Default)]
struct App {
    objects: ByWave,
    unready: BTreeMap<Name, ByWave>,
}

impl App {
    fn above(&self, wave: i64) -> impl Iterator<Item = &Key> {
        let from_the_top = self.objects.iter().rev();
        from_the_top
            .take_while(move |(other, _)| *other > wave)
            .map(|(_, key)| key)
    }
}

impl Waves {
    pub fn order(&self, key: &Key) -> Option<&Order> {
        self.orders.get(key)
    }

    pub fn objects(&self, app: &AppKey) -> impl Iterator<Item = &(i64, Key)> {
        self.apps.get(app).into_iter().flat_map(|app| &app.objects)
    }

    /// Takes in an object that is new or was edited, or without an order one that has left its application.
    pub fn set(&mut self, key: &Key, order: Option<Order>, agenda: &mut Agenda) {
        if let Some(old) = self.orders.remove(key)
            && order
                .as_ref()
                .is_none_or(|new| (&new.app, new.wave) != (&old.app, old.wave))
        {
            self.leave(key, &old, agenda);
        }
        let Some(order) = order else { return };
        let app = self.apps.entry(order.app.clone()).or_default();
        app.objects.insert((order.wave, key.clone()));
        if !order.after.is_empty() {
            self.checks.entry(order.app.clone()).or_default().add(key);
        }
        self.orders.insert(key.clone(), order);
    }

    fn leave(&mut self, key: &Key, order: &Order, agenda: &mut Agenda) {
        let Some(app) = self.apps.get_mut(&order.app) else {
            return;
        };
        let entry = (order.wave, key.clone());
        app.objects.remove(&entry);
        for unready in app.unready.values_mut() {
            unready.remove(&entry);
        }
        agenda.objects.extend(app.above(order.wave).cloned());
        if app.objects.is_empty() {
            self.apps.remove(&order.app);
        }
    }

    /// Notes how an object stands in a member. The higher waves there are looked at again if that can matter to them.
    pub fn note(&mut self, key: &Key, member: &Name, is_ready: bool, agenda: &mut Agenda) {
        let Some(order) = self.orders.get(key) else {
            return;
        };
        let Some(app) = self.apps.get_mut(&order.app) else {
            return;
        };
        let unready = app.unready.entry(member.clone()).or_default();
        let entry = (order.wave, key.clone());
        let is_news = if is_ready {
            unready.remove(&entry)
        } else {
            unready.insert(entry)
        };
        if !is_news {
            return;
        }
        let is_alike = |(wave, other): &&(i64, Key)| {
            (*wave, &other.kind, &other.namespace) == (order.wave, &key.kind, &key.namespace)
        };
        let first = (order.wave, Key::new(&key.kind, &key.namespace, ""));
        let is_alone = unready
            .range(first..)
            .take_while(is_alike)
            .all(|(_, other)| other == key);
        for higher in app.above(order.wave).filter(|_| is_alone) {
            agenda.add(Item::Copy(higher.clone(), member.clone()));
        }
    }

    /// The first object of a lower wave that this one waits for in a member.
    pub fn first_unready(&self, key: &Key, member: &str) -> Option<&(i64, Key)> {
        let order = self.orders.get(key)?;
        let unready = self.apps.get(&order.app)?.unready.get(member)?;
        unready
            .iter()
            .take_while(|(wave, _)| *wave < order.wave)
            .find(|(_, lower)| order.heeds(&key.namespace, &lower.kind, &lower.namespace))
    }

    pub fn is_unchecked(&self, key: &Key) -> bool {
        let check = self
            .orders
            .get(key)
            .and_then(|order| self.checks.get(&order.app));
        check.is_some_and(|check| check.has(key))
    }
}
