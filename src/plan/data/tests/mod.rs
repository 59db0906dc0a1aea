//! The decision about data, and handing it over, on a model of three members.

mod failing_over;
mod handing_over;
mod model;
mod properties;
mod rules;
