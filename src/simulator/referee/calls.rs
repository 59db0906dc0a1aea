//! Which promise is checked when.

use super::{
    autoscaling, data::DataReferee, deletions, gates::Gates, hooks, pauses::Pauses, stages::Stages,
    variants::Variants, waves, write::Write,
};
use crate::{
    engine::Now,
    simulator::{
        controller::{Job, Process},
        scene::HOST,
        server::Clusters,
    },
};

/// Panics as soon as the controller breaks a promise.
#[derive(Default)]
pub struct Referee {
    pub pauses: Pauses,
    /// Set by the story that has such stages.
    pub stages: Option<Stages>,
    /// Set by the story that has checks and windows.
    pub gates: Option<Gates>,
    /// Set by the story that has variants.
    pub variants: Option<Variants>,
    /// Set by the story with data, where placements alone do not say which copies are wanted.
    pub data: Option<DataReferee>,
}

impl Referee {
    /// After every step.
    pub fn watch(&mut self, clusters: &Clusters, now: Now) {
        self.pauses.forget_resumed(&clusters[HOST]);
        if let Some(stages) = &mut self.stages {
            stages.watch(clusters, now.instant);
        }
        if let Some(gates) = &mut self.gates {
            gates.watch(clusters, now.date);
        }
    }

    /// After every write of a controller. `is_prompt` says that no slow server has held it up.
    pub fn check_write(&self, write: &Write, process: &Process, job: &Job, is_prompt: bool) {
        assert!(process.leads(), "{write}: this controller no longer leads");
        if process.host != HOST {
            return;
        }
        if write.cluster == HOST {
            if let Some(data) = &self.data {
                data.check_write(write, job.began);
            }
            return deletions::check_release(write, process);
        }
        if is_prompt {
            self.pauses.check_write(write);
        }
        // What a member remembers of hooks is no copy. It is judged by the hooks that then run.
        if self.data.is_some() || write.id().name.starts_with("kubefed-release-") {
            return;
        }
        deletions::check_write(write, job);
        waves::check_write(write);
        hooks::check_write(write);
        autoscaling::check_write(write);
        if let Some(variants) = &self.variants {
            variants.check_write(write);
        }
    }
}
