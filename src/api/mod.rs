//! Wire types and well-known names, and the CRDs and RBAC that describe them.
//!
//! The types read leniently and drop fields that they do not know. To keep such fields (many hosts run
//! forks of KubeFed), edit a stored object with a merge patch, never by writing one of these back.

pub mod application;
pub mod author;
pub mod cache;
pub mod capabilities;
pub mod change;
pub mod clock;
pub mod code;
pub mod condition;
pub mod config;
pub mod consistency;
pub mod crds;
pub mod data;
mod decode;
pub mod derived_name;
pub mod dns;
pub mod duration;
pub mod epoch;
pub mod error;
pub mod federated;
pub mod gates;
pub mod hook;
pub mod installation;
pub mod kinds;
pub mod mark;
pub mod member;
pub mod moves;
pub mod names;
mod object;
pub mod packed;
mod patch;
pub mod policy;
pub mod pool;
pub mod preference;
pub mod provider;
pub mod requests;
mod resource;
pub mod rollout;
mod schema;
pub mod selector;
pub mod size;
pub mod standby;
pub mod token;
pub mod type_config;
pub mod variant;
pub mod version;

pub use decode::{Misfit, decode};
pub use object::{
    Labels, Meta, Object, ObjectKey, Partial, UNOBSERVED, if_it_fits, now, or_default,
};
pub use resource::Resource;
