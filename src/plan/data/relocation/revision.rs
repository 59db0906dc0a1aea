//! The revision that a standby's copy was written by. It lies with the copy, since the host keeps only the latest.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Relocation;
use crate::{
    api::{
        Resource,
        hook::{Hook, Nature},
        kinds,
    },
    plan::{
        data::{
            lookup::{beside_in, copy_in},
            object_name::ObjectName,
            together::is_hook,
            under_way::Frozen,
        },
        preview::Planned,
        scheduling::dependencies,
    },
};

/// What Pods name, and cannot start without.
const SETTINGS: [Resource; 3] = [kinds::SECRET, kinds::SERVICE_ACCOUNT, kinds::CONFIG_MAP];
/// In bytes. A Secret holds 1 MiB, and the one of a standby has two copies while a pass is under way.
const MOST_WITH_SETTINGS: usize = 400_000;

/// What a failover starts. It has the values of Secrets, so it belongs in no status or log.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct KeptRevision {
    /// The workloads other than hooks, and the ConfigMaps that they name.
    pub(super) frozen: Vec<Frozen>,
    /// The Jobs and hooks that had ended.
    pub(super) ended: Vec<Ended>,
    /// The standby's copies of what the workloads name, in case a later release prunes it.
    settings: Vec<Value>,
}

/// One run of a Job or a hook.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Ended {
    pub object: ObjectName,
    /// See [`Relocation::run_of`].
    pub run: String,
}

impl std::fmt::Debug for KeptRevision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("KeptRevision").finish_non_exhaustive()
    }
}

impl KeptRevision {
    /// Those that it has the content of.
    pub fn objects(&self) -> impl Iterator<Item = &ObjectName> {
        self.frozen.iter().map(|frozen| &frozen.object)
    }

    /// Each with its kind and name. Whoever may edit the standby's Secret could have put in anything else.
    pub fn settings(&self) -> impl Iterator<Item = (Resource, &str, &Value)> {
        self.settings.iter().filter_map(|copy| {
            let mut kinds = SETTINGS.into_iter();
            let kind = kinds.find(|kind| copy["kind"] == *kind.kind)?;
            Some((kind, copy["metadata"]["name"].as_str()?, copy))
        })
    }
}

impl Relocation {
    /// What the source runs now.
    pub fn keep_revision(&self, plans: &[Planned]) -> Result<KeptRevision> {
        let mut kept = KeptRevision::default();
        let mut settings = Vec::new();
        let is_beside_the_data = |name: &&ObjectName| {
            let mut workloads = self.workloads.iter();
            workloads.any(|workload| workload.namespace == name.namespace)
        };
        for name in self.objects().filter(is_beside_the_data) {
            let planned = name.find(plans)?;
            kept.ended.extend(self.ended(planned)?);
            let frozen = self.frozen.iter().find(|frozen| frozen.object == *name);
            if let Some(frozen) = frozen
                && !is_made_anew(planned)
            {
                kept.frozen.push(frozen.clone());
                settings.extend(self.settings_of(planned, plans));
            }
        }
        settings.sort_by_key(|setting| {
            (
                setting.kind.target.is(&kinds::CONFIG_MAP),
                ObjectName::of(setting),
            )
        });
        settings.dedup_by_key(|setting| ObjectName::of(setting));

        let mut size = json!(kept).to_string().len();
        let mut fits = |value: &Value| {
            let grown = size + value.to_string().len();
            if grown <= MOST_WITH_SETTINGS {
                size = grown;
            }
            size == grown
        };
        for setting in &settings {
            let copy = copy_in(setting, &self.to).ok();
            kept.settings.extend(copy.filter(&mut fits));
        }
        // The values of a Secret must not reach the status of a Move.
        settings
            .retain(|setting| setting.kind.target.is(&kinds::CONFIG_MAP) && !is_made_anew(setting));
        for setting in settings {
            let frozen = self.freeze_any(setting)?;
            kept.frozen
                .extend(frozen.filter(|frozen| fits(&json!(frozen))));
        }
        kept.frozen = Vec::from_iter(kept.frozen.into_iter().map(under_todays_cluster_rules));
        for frozen in &mut kept.frozen {
            // They follow from the settings that the failover gives it.
            frozen.stamps.clear();
        }
        Ok(kept)
    }

    fn settings_of<'a>(
        &self,
        workload: &Planned,
        plans: &'a [Planned<'a>],
    ) -> Vec<&'a Planned<'a>> {
        let copy = copy_in(workload, &self.from).unwrap_or_default();
        let named = dependencies(&workload.kind.target, &copy).into_iter();
        named
            .filter(|(kind, _)| SETTINGS.iter().any(|setting| setting.is(kind)))
            .filter_map(|(kind, name)| beside_in(&self.to, workload, plans, &kind, &name))
            .collect()
    }

    fn ended(&self, planned: &Planned) -> Result<Option<Ended>> {
        if !planned.kind.target.is(&kinds::JOB) && !is_made_anew(planned) {
            return Ok(None);
        }
        let source = planned.snapshot.member(&self.from);
        let wanted = source.and_then(|member| planned.wanted(member).ok());
        if !wanted.is_some_and(|wanted| planned.has_finished(&self.from, &wanted)) {
            return Ok(None);
        }
        let object = ObjectName::of(planned);
        Ok(self.run_of(planned)?.map(|run| Ended { object, run }))
    }

    /// What tells the run that the source is due from any other: its release's number, or else its content.
    pub(super) fn run_of(&self, planned: &Planned) -> Result<Option<String>> {
        let frozen = self.freeze_any(planned)?;
        Ok(frozen.map(|frozen| match frozen.content.run() {
            0 => frozen.content.digest(),
            run => run.to_string(),
        }))
    }
}

/// Whether it is a hook that each release makes anew, so that only its last run counts.
pub(super) fn is_made_anew(planned: &Planned) -> bool {
    let hook = Hook::of(&planned.object.metadata);
    is_hook(planned.kind, &planned.object)
        || matches!(hook, Ok(Some(hook)) if hook.nature != Nature::Lasting)
}

/// A standby's Secret lies in the workload's namespace, so it neither tells an administrator's rules nor sets them aside.
pub(super) fn under_todays_cluster_rules(mut frozen: Frozen) -> Frozen {
    frozen.content.take_cluster_rules();
    frozen.hidden_rules = Some(String::new());
    frozen
}
