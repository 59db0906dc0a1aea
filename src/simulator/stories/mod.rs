//! What happens to a world, from its start to its last rest.

pub mod episodes;
pub mod rollouts;
