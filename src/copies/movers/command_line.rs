//! What is run in a mover's Pod: the hidden command `mover`.

use crate::{
    mover::{Job, PROTOCOL, Rules, Staging},
    plan::data::mover_pod::{cache_path, mount_path},
};

/// It only keeps the Pod running.
pub fn of_pod() -> Vec<String> {
    vec![
        "kubefedctl".to_owned(),
        "mover".to_owned(),
        PROTOCOL.to_string(),
    ]
}

/// It does one job on the volume of a claim.
pub fn of_job(job: Job, claim: &str, rules: &Rules, staging: &Staging) -> Vec<String> {
    let mut words = of_pod();
    words.extend([job.name().to_owned(), mount_path(claim), cache_path(claim)]);
    if rules.no_owners {
        words.push("--no-owners".to_owned());
    }
    words.extend(rules.exclude.iter().map(|path| format!("--exclude={path}")));
    if let Some(pass) = &staging.pass {
        words.push(format!("--pass={pass}"));
    }
    if let Some(digest) = &staging.committed {
        words.push(format!("--committed={digest}"));
    }
    if staging.is_snapshot {
        words.push("--snapshot".to_owned());
    }
    if let Some(live) = &staging.live {
        words.push(format!("--live={live}"));
    }
    words
}
