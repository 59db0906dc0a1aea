//! A workload that writes only through memory maps, and so changes no time stamp for most writes.

use std::{path::Path, process::Command, sync::Once};

use serde_json::json;

use crate::{
    acknowledged::Acknowledged, counter::USER, image, lab::lab, node::run, volumes::install,
};

const IMAGE: &str = "images.test/mapped:1";
/// Holds its writes.
pub const HOLD: [&str; 2] = ["mapped", "hold"];

/// Starts it in `a` as the application `db`. The ID of each write is the number that all its pages then hold.
pub fn start(ns: &str, class: &str) -> Acknowledged {
    static IMPORT: Once = Once::new();
    IMPORT.call_once(|| {
        let archive = image::archive(lab().folder(), IMAGE, add_program);
        lab().import(&["a", "b"], &archive);
    });
    let acknowledged = Acknowledged::new(ns);
    let container = json!({"image": IMAGE, "command": ["mapped"]});
    let mut set = acknowledged.stateful_set(USER, container, class);
    set["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1.into();
    install(ns, &[set]);
    acknowledged.wait_for_more("a");
    acknowledged
}

fn add_program(root: &Path) {
    let source = lab().file("mapped.c", include_str!("mapped.c"));
    let program = root.join("bin/mapped");
    run(Command::new("cc")
        .args(["-static", "-o"])
        .args([program, source]));
}
