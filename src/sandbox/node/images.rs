//! How the containers of each image fare on a stand-in node.

use std::{collections::HashMap, time::Duration};

use tokio::sync::watch;

/// What the containers of an image do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Image {
    /// They are ready at once, or exit with 0 if their restart policy is not `Always`.
    #[default]
    Runs,
    /// The image cannot be pulled. A container that already runs goes on running.
    Missing,
    /// They exit with 1, even those that already run.
    Crashes,
    /// As `Runs`, after running unready for at least this long. A container that is ready stays so.
    Slow(Duration),
}

/// What each image does on one node, by its name in a Pod's spec. Clones share their content.
#[derive(Clone, Default)]
pub struct Images(watch::Sender<HashMap<String, Image>>);

impl Images {
    /// It holds from now on, for the Pods that exist too.
    pub fn set(&self, name: &str, image: Image) {
        self.0.send_modify(|images| {
            images.insert(name.to_owned(), image);
        });
    }

    pub(super) fn get(&self, name: &str) -> Image {
        self.0.borrow().get(name).copied().unwrap_or_default()
    }
}
