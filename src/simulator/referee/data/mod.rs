//! There is one true copy of the data, and nothing loses or forks it unless the user says so.

mod hooks;
mod judge;
mod lineage;
mod losses;
mod sight;

pub use self::{
    judge::{DataReferee, REPLAYED_MOVE},
    sight::Sight,
};
