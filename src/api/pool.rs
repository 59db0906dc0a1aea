//! Keeping equal values once. Most of what is known of a copy is the same in every member, or for every object.

use std::{
    collections::HashSet,
    hash::Hash,
    sync::{Arc, Mutex, PoisonError},
};

/// The values of one type that are in use. Nothing but memory shows whether a value is shared.
pub struct Pool<T>(Mutex<Option<HashSet<Arc<T>>>>);

impl<T: Eq + Hash> Pool<T> {
    pub const fn empty() -> Self {
        Self(Mutex::new(None))
    }

    pub fn share(&self, value: T) -> Arc<T> {
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let values = values.get_or_insert_default();
        if let Some(known) = values.get(&value) {
            return known.clone();
        }
        // What nobody holds any more goes before the table grows. Leaving it half empty makes that rare.
        if values.len() == values.capacity() {
            values.retain(|known| Arc::strong_count(known) > 1);
            values.shrink_to_fit();
            values.reserve(values.len());
        }
        let value = Arc::new(value);
        values.insert(value.clone());
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_shared_while_it_is_held_and_forgotten_afterwards() {
        let pool = Pool::empty();
        let held = pool.share(0);
        let dropped = Arc::downgrade(&pool.share(1));
        for number in 2..1000 {
            pool.share(number);
        }
        assert!(Arc::ptr_eq(&held, &pool.share(0)));
        assert!(dropped.upgrade().is_none());
    }
}
