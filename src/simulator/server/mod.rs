//! A small model of an API server. Its objects are loose JSON, so that it shares no type with what it tests.

mod answer;
mod discovery;
mod object;
mod request;
mod store;

pub use self::{
    object::{Id, Stored, annotation, flag, is_managed, is_terminating, items, uid},
    request::{Answer, Request},
    store::{Clusters, Server},
};
