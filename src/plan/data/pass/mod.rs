//! The rules of a pass, which brings a standby's copy up to date: from where data may flow, which claims must be read
//! at one moment, and what makes a pass void.

mod baseline;
mod flow;
mod moments;
mod objection;
#[cfg(test)]
mod tests;

pub use baseline::Fingerprint;
pub use flow::Flow;
pub use moments::of_one_moment;
pub use objection::Objection;
