//! Whole applications: `apply`, `delete` and `apps`.

pub mod apply;
pub mod delete;
pub mod list;
mod lock;
mod marks;
pub mod relocate;
pub mod report;

/// Does not compile unless every workflow can be run on any thread.
#[cfg(test)]
const _: fn(&crate::client::Session) = |session| {
    fn is_send(_: impl Send) {}
    let faults = crate::client::types::storing::Faults::many();
    is_send(apply::apply(
        session,
        &Default::default(),
        &Default::default(),
        faults,
        &mut |_| Ok(()),
    ));
    is_send(delete::delete(
        session,
        &Default::default(),
        &mut |_| Ok(()),
    ));
    is_send(list::list(session, &Default::default()));
};
