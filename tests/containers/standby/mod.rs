//! Standby copies of applications that run in `a`, and failovers to `b`.

mod cases;
mod cuts;
mod files;
mod loss;
mod policy;
