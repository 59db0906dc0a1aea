//! What a move is asked to do.

use crate::{
    client::{members::MemberContexts, selection::Query},
    plan::data::{claims::Classes, object_name::ObjectName},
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
    /// Undoes a move that was interrupted.
    Abort,
}

/// How volumes are carried.
#[derive(Clone, Default)]
pub struct CarryOptions {
    /// The mover's, in place of the controller's.
    pub image: Option<String>,
    pub as_root: bool,
    pub classes: Classes,
    /// Do not ask.
    pub yes: bool,
    pub members: MemberContexts,
}

/// A move whose objects have been looked up.
pub struct Request<'a> {
    pub objects: &'a [ObjectName],
    pub from: Option<&'a str>,
    pub to: Option<&'a str>,
    /// The namespace and name of the application, if the objects are all of one.
    pub app: Option<(String, String)>,
    pub mode: Mode,
    pub carrying: &'a CarryOptions,
}
