//! Takes rollouts a step further. Each step is stored, and only then acted on.

mod listing;
mod notifier;
mod sampler;
mod steps;
mod units;
mod view;

pub use steps::Rollouts;
pub use view::Scene;
