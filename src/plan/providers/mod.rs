//! What is asked of a Provider, and what comes of it. `controller/providers` makes the calls.

mod call;
mod query;

pub use call::{Call, Notification, Outcome, Request, Series};
pub use query::fill_query;
