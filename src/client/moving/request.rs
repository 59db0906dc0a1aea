//! What a move is asked to do.

use anyhow::{Result, ensure};

use crate::{
    api::moves::{DataChoice, MoverSpec},
    client::{members::MemberContexts, selection::Query},
    plan::data::claims::Classes,
};

/// A move as a user asks for it.
#[derive(Clone, Default)]
pub struct MoveOptions {
    pub objects: Query,
    /// The member to leave, if it could be one of several.
    pub from: Option<String>,
    /// Without one, it carries the data that something already waits for.
    pub to: Option<String>,
    pub mode: Mode,
    pub carrying: CarryOptions,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Mode {
    #[default]
    WithData,
    WithoutData,
    /// Makes the claims in the member `to` the current ones, whatever any other has.
    UseDataIn,
    /// Starts it on the standby's copy in the member `to`.
    FailOver,
    /// Lets the old claims in the member `to` be overwritten, and moves nothing.
    GiveUpClaims,
    /// Undoes the move that has begun.
    Abort,
}

/// How volumes are carried.
#[derive(Clone, Default)]
pub struct CarryOptions {
    pub mover: MoverSpec,
    pub classes: Classes,
    /// Do not ask.
    pub yes: bool,
    /// For a dry run, which reads the members itself.
    pub members: MemberContexts,
}

/// All of a move but its objects.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub from: Option<&'a str>,
    pub to: Option<&'a str>,
    pub mode: Mode,
    pub carrying: &'a CarryOptions,
}

impl Request<'_> {
    pub(super) fn data(&self) -> DataChoice {
        match self.mode {
            Mode::WithData | Mode::Abort => DataChoice::Carry,
            Mode::WithoutData => DataChoice::LeaveBehind,
            Mode::UseDataIn => DataChoice::UseDestination,
            Mode::FailOver => DataChoice::UseStandby,
            Mode::GiveUpClaims => DataChoice::GiveUpDestination,
        }
    }

    /// Fails unless a move that has begun is the one that is asked for. Its source may not be known yet.
    pub(super) fn check_that_it_is(&self, from: &str, to: &str, data: DataChoice) -> Result<()> {
        let is_same = self.to.is_none_or(|asked| asked == to)
            && self
                .from
                .is_none_or(|asked| asked == from || from.is_empty())
            && self.data() == data;
        ensure!(
            is_same,
            "another move has begun, from {from} to {to}; run that one again, or end it with --abort"
        );
        Ok(())
    }
}
