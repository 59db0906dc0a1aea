//! Slips that must lose no data and cause no outage.

mod brake;
pub mod carrying;
mod charts;
mod claims;
mod custom_types;
mod data;
mod definitions;
mod failing_over;
mod in_use;
mod marks;
mod move_objects;
mod moves;
mod on_purpose;
mod outages;
mod releases;
mod scene;
mod shop;
mod standby_policies;
mod stateful;
mod stopping;
mod together;
mod warnings;
