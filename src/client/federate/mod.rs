//! `federate`: turns ordinary objects, from the host or from files, into federated ones.

pub mod from_files;
pub mod from_host;
mod options;
mod store;

pub use options::Options;
pub use store::{Step, Stored};

/// Does not compile unless every workflow can be run on any thread.
#[cfg(test)]
const _: fn(&crate::client::Session) = |session| {
    fn is_send(_: impl Send) {}
    let options = Options::default();
    is_send(from_files::convert(
        session,
        &Default::default(),
        &options,
        &mut |_| Ok(()),
    ));
    is_send(from_files::apply(
        session,
        &Default::default(),
        &options,
        &mut |_| Ok(()),
    ));
    is_send(from_host::convert(session, &Default::default(), &options));
    is_send(from_host::create(
        session,
        &Default::default(),
        &options,
        &mut |_| Ok(()),
    ));
};
