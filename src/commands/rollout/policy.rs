//! The arguments that name a rollout policy.

use crate::{client::rollout::PolicyName, commands::arguments::non_empty};

#[derive(clap::Args)]
pub struct PolicyArgs {
    /// A RolloutPolicy, or if the namespace has none of that name, a ClusterRolloutPolicy
    name: String,
    /// The policy's namespace [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
}

impl PolicyArgs {
    pub fn name(self) -> PolicyName {
        PolicyName {
            name: self.name,
            namespace: non_empty(self.namespace),
        }
    }
}
