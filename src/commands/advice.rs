//! What to do about the failures that any command can meet.

use anyhow::{Error, anyhow};

use crate::{
    client::Advice,
    cluster::{self, Cause},
};

/// The error with a next step, if a cluster caused it and the command gave none.
pub fn with_next_step(error: Error) -> Error {
    let has_one = error.is::<Advice>();
    match error
        .chain()
        .find_map(|link| link.downcast_ref())
        .and_then(next_step)
    {
        Some(step) if !has_one => anyhow!("{error:#}; {step}"),
        _ => error,
    }
}

fn next_step(error: &cluster::Error) -> Option<&'static str> {
    Some(match &error.cause {
        Cause::Unreachable(why) if why.contains("certificate") => {
            "check the certificate-authority and tls-server-name that are set for it"
        }
        Cause::Unreachable(_) => {
            "check that it is running, and that its address and any proxy are right"
        }
        Cause::TimedOut(_) => "check that it is healthy, or raise --timeout",
        Cause::Refused(status) if status.code == 401 => {
            "it rejected the credentials, so log in again or renew them"
        }
        Cause::Refused(status)
            if status.code == 403 && status.message.contains("system:anonymous") =>
        {
            "no credentials were sent, so check the context's user"
        }
        Cause::Refused(status) if status.code == 403 && status.message.contains(" cannot ") => {
            "ask for that permission, or use another context"
        }
        _ => return None,
    })
}
