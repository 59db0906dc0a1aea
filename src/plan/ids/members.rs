//! The members, numbered in the order of their names, and tables with a value for each.

use std::{ops::Deref, slice, sync::Arc};

use crate::api::member::Member;

/// A member's place among [`Names`]. A table keeps the names that it was made for, so a join confuses none.
#[derive(Clone, Copy)]
struct MemberId(usize);

/// The members' names, sorted. All tables since the last join or unjoin share them.
#[derive(Clone, Default)]
struct Names(Arc<[String]>);

impl Names {
    fn id(&self, name: &str) -> Option<MemberId> {
        let found = self.0.binary_search_by(|other| other.as_str().cmp(name));
        found.ok().map(MemberId)
    }
}

/// The KubeFedClusters.
#[derive(Clone, Default)]
pub struct MemberList {
    names: Names,
    records: Vec<Arc<Member>>,
}

impl MemberList {
    pub fn new(mut records: Vec<Arc<Member>>) -> Self {
        records.sort_by(|one, other| one.metadata.name.cmp(&other.metadata.name));
        let names = records.iter().map(|member| member.metadata.name.clone());
        Self {
            names: Names(names.collect()),
            records,
        }
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Member>> {
        self.names.id(name).map(|id| &self.records[id.0])
    }

    /// Puts in a member's new record, and returns its old one.
    pub fn replace(&mut self, record: Arc<Member>) -> Option<Arc<Member>> {
        let id = self.names.id(&record.metadata.name)?;
        Some(std::mem::replace(&mut self.records[id.0], record))
    }
}

impl Deref for MemberList {
    type Target = [Arc<Member>];

    fn deref(&self) -> &[Arc<Member>] {
        &self.records
    }
}

impl<'a> IntoIterator for &'a MemberList {
    type Item = &'a Arc<Member>;
    type IntoIter = slice::Iter<'a, Arc<Member>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// A value for each member. Members mostly agree, so each costs four bytes, and nothing if they all do.
pub struct PerMember<T> {
    names: Names,
    /// Each is some member's.
    distinct: Vec<T>,
    /// By [`MemberId`], a place in `distinct`. Empty if that has a single value.
    choices: Box<[u32]>,
}

impl<T> Default for PerMember<T> {
    fn default() -> Self {
        Self::of(Names::default(), Vec::new(), Vec::new())
    }
}

impl<T> PerMember<T> {
    fn of(names: Names, mut distinct: Vec<T>, mut choices: Vec<u32>) -> Self {
        if distinct.len() == 1 {
            choices = Vec::new();
        }
        distinct.shrink_to_fit();
        Self {
            names,
            distinct,
            choices: choices.into(),
        }
    }

    /// For values that are costly to make. Members of the same class share one; a member of none gets its own.
    pub fn by_class<Class: PartialEq>(
        members: &MemberList,
        class_of: impl Fn(&Member) -> Option<Class>,
        make: impl Fn(&Member) -> T,
    ) -> Self {
        let mut distinct = Vec::new();
        let mut classes: Vec<(Class, u32)> = Vec::new();
        let choose = |member: &Arc<Member>| {
            let place = distinct.len() as u32;
            if let Some(class) = class_of(member) {
                if let Some((_, shared)) = classes.iter().find(|(other, _)| *other == class) {
                    return *shared;
                }
                classes.push((class, place));
            }
            distinct.push(make(member));
            place
        };
        let choices = members.iter().map(choose).collect();
        Self::of(members.names.clone(), distinct, choices)
    }

    fn at(&self, id: MemberId) -> &T {
        let place = self.choices.get(id.0).copied().unwrap_or(0);
        &self.distinct[place as usize]
    }

    pub fn get(&self, member: &str) -> Option<&T> {
        self.names.id(member).map(|id| self.at(id))
    }

    pub fn contains_key(&self, member: &str) -> bool {
        self.names.id(member).is_some()
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.names.0.iter()
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        (0..self.names.0.len()).map(|place| self.at(MemberId(place)))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &T)> {
        self.keys().zip(self.values())
    }

    /// Whether some member's value passes the test, at a cost that does not grow with the members.
    pub fn any(&self, test: impl FnMut(&T) -> bool) -> bool {
        self.distinct.iter().any(test)
    }
}

impl<T: PartialEq> PerMember<T> {
    pub fn new(members: &MemberList, value_of: impl Fn(&Member) -> T) -> Self {
        let values = members.iter().map(|member| value_of(member));
        Self::collect(members.names.clone(), values)
    }

    pub fn map(&self, change: impl Fn(&str, &T) -> T) -> Self {
        let values = self.iter().map(|(member, value)| change(member, value));
        Self::collect(self.names.clone(), values)
    }

    fn collect(names: Names, values: impl Iterator<Item = T>) -> Self {
        let mut distinct = Vec::new();
        let choose = |value| {
            let known = distinct.iter().position(|other| *other == value);
            known.unwrap_or_else(|| {
                distinct.push(value);
                distinct.len() - 1
            }) as u32
        };
        let choices = values.map(choose).collect();
        Self::of(names, distinct, choices)
    }
}

impl<T: PartialEq> PartialEq for PerMember<T> {
    fn eq(&self, other: &Self) -> bool {
        self.names.0 == other.names.0 && self.values().eq(other.values())
    }
}

#[cfg(test)]
impl MemberList {
    pub fn named(names: &[&str]) -> Self {
        let member = |name: &&str| {
            Arc::new(Member {
                metadata: crate::api::Meta::named("", name),
                ..Member::default()
            })
        };
        Self::new(names.iter().map(member).collect())
    }
}

#[cfg(test)]
impl<T> std::ops::Index<&str> for PerMember<T> {
    type Output = T;

    fn index(&self, member: &str) -> &T {
        self.get(member).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_kept_once_and_found_by_name() {
        let lengths = PerMember::new(&MemberList::named(&["us", "asia", "eu"]), |member| {
            member.metadata.name.len()
        });
        assert_eq!(Vec::from_iter(lengths.values().copied()), [4, 2, 2]);
        assert_eq!(lengths.distinct.len(), 2);
        assert_eq!(lengths.get("africa"), None);

        let alike = lengths.map(|_, _| 2);
        assert!(alike.choices.is_empty());
        assert_eq!(alike["us"], 2);
        assert!(!alike.any(|length| *length == 4));
    }
}
