//! Types and single objects: `enable`, `disable`, `federate` and `orphaning-deletion`.

pub mod application;
pub mod control_plane;
pub mod disable;
pub mod enable;
pub mod enabling;
pub mod federate;
pub mod lookup;
pub mod orphaning;
pub mod storing;

/// Does not compile unless every workflow can be run on any thread.
#[cfg(test)]
const _: fn(&crate::client::Session, &disable::Options) = |session, disabling| {
    fn is_send(_: impl Send) {}
    is_send(enable::objects(session, &Default::default()));
    is_send(enable::enable(
        session,
        &Default::default(),
        &mut |_| Ok(()),
    ));
    is_send(disable::disable(session, disabling, &mut |_| Ok(())));
};
