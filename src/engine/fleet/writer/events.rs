//! The Events and the log lines about what a visit did, and about what is ignored of an object.

use crate::{
    api::{Resource, code::Reason, federated::FederatedObject},
    engine::{
        event::Event,
        visit::{Operation, VisitResult},
    },
    plan::{host::Stored, key::Key},
};

/// Logs what a visit did, and returns the Events for it. `is_repeated` says whether the visit before it ended with the
/// same code.
pub fn of_visit(
    target: &Resource,
    key: &Key,
    member: &str,
    result: &VisitResult,
    is_repeated: bool,
) -> Vec<Event> {
    let name = if target.namespaced {
        key.object().to_string()
    } else {
        key.name.to_string()
    };
    let copy = format!("{} {name:?} in cluster {member:?}", target.kind);
    let mut events = Vec::new();
    match result {
        VisitResult::Failed { code, message } if !is_repeated => {
            tracing::warn!("{code}: {copy}: {message}");
        }
        VisitResult::Spared(why) => {
            let message = format!("{copy} stays: {why}");
            tracing::warn!("{message}");
            events.push(Event::warning(Reason::KeptForContents, &message));
        }
        _ => {}
    }
    events.extend(
        result
            .operation()
            .map(|operation| announce(operation, &copy)),
    );
    events
}

fn announce(operation: Operation, copy: &str) -> Event {
    let (reason, verb) = match operation {
        Operation::Create => (Reason::CreateInCluster, "Creating"),
        Operation::Adopt => (Reason::UpdateInCluster, "Adopting"),
        Operation::Update => (Reason::UpdateInCluster, "Updating"),
        Operation::Stop => (Reason::UpdateInCluster, "Stopping"),
        Operation::Delete => (Reason::DeleteInCluster, "Deleting"),
        Operation::Unlabel => (
            Reason::RemoveManagedLabelFromInCluster,
            "Removing the managed label from",
        ),
    };
    let message = format!("{verb} {copy}");
    match operation {
        Operation::Create | Operation::Update => tracing::debug!("{message}"),
        Operation::Adopt | Operation::Stop | Operation::Delete | Operation::Unlabel => {
            tracing::info!("{message}")
        }
    }
    Event::normal(reason, &message)
}

pub fn of_what_is_ignored(Stored { key, object, .. }: Stored) -> Option<Event> {
    if key.is_of_namespaces() && !key.governs_its_namespace() {
        let rule = "a FederatedNamespace must have the name of the namespace that it is in";
        return Some(Event::warning(Reason::InvalidName, rule));
    }
    let is_new = object.status.observed_generation != object.metadata.generation;
    (is_new && has_template_finalizers(object)).then(|| {
        Event::warning(
            Reason::FinalizersNotSupported,
            "the finalizers of spec.template are not propagated",
        )
    })
}

fn has_template_finalizers(object: &FederatedObject) -> bool {
    let count = || {
        let template = object.read_spec().ok()?.template?;
        let finalizers = template.get("metadata")?.get("finalizers")?;
        finalizers.as_array().map(Vec::len)
    };
    // Few specs have the word, and the others need not be parsed.
    let has_the_word = object
        .spec
        .as_ref()
        .is_some_and(|spec| spec.get().contains("finalizers"));
    has_the_word && count().is_some_and(|count| count > 0)
}
