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
