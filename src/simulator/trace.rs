//! All that happens in one seed, for whoever has to find out why it failed.

use std::{cell::RefCell, rc::Rc};

use jiff::Timestamp;

/// Where the lines go.
#[derive(Clone)]
pub enum Trace {
    Nowhere,
    Printed,
    Kept(Rc<RefCell<String>>),
}

impl Trace {
    pub fn is_read(&self) -> bool {
        !matches!(self, Self::Nowhere)
    }

    pub fn add(&self, time: Timestamp, line: &str) {
        let dated = || format!("{time:.3} {line}\n");
        match self {
            Self::Nowhere => {}
            Self::Printed => print!("{}", dated()),
            Self::Kept(text) => text.borrow_mut().push_str(&dated()),
        }
    }
}
