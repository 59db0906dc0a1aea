//! The forms that a report is saved in. Each keeps users' text from acting in the program that shows it.

pub mod csv;
pub mod handover;
pub mod html;
pub mod markdown;
pub mod outline;
#[cfg(test)]
mod tests;
