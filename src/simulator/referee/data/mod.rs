//! There is one true copy of the data, and nothing loses or forks it unless the user says so.

mod history;
mod hooks;
mod judge;
mod lineage;
mod losses;
mod sight;
mod standbys;

pub use self::{
    judge::{DataReferee, REPLAYED_MOVE},
    sight::{Sight, has_ended, is_a_failover, is_a_pass, is_at_work, moves},
};
