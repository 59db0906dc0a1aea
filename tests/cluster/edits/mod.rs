//! Every edit arrives, whoever made the copy and whatever the member added to it.

mod matrix;
mod names;
mod shared_fields;
