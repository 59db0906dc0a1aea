//! Tests on real containers. They need root, so `cargo test` lists them as ignored, and `.ci/containers` runs them.

mod acknowledged;
mod causes;
mod chart;
mod controller;
mod counter;
mod database;
mod gates;
mod image;
mod lab;
mod looking;
mod mapped;
mod mover;
mod moves;
mod node;
mod orders;
mod overrides;
mod postgresql;
mod processes;
mod provisioner;
mod rollout;
mod staging;
mod standby;
#[allow(dead_code, unused_imports, reason = "the cluster tests use the rest")]
#[path = "../cluster/support/mod.rs"]
mod support;
mod together;
mod tunnel;
mod volumes;
mod web;

use std::process::Command;

use crate::node::run;

/// `.ci/containers` has no network to install them from once the tests have begun.
#[test]
fn the_programs_of_these_tests_are_installed() {
    let helm = kubefedctl::sandbox::Programs::helm().unwrap();
    assert!(run(Command::new(helm).args(["version", "--short"])).starts_with("v4."));
    let programs = support::fleet::programs(0);
    for program in ["kubelet", "kube-proxy"] {
        assert!(
            run(Command::new(programs.path(program)).arg("--version"))
                .starts_with("Kubernetes v1.")
        );
    }
}
