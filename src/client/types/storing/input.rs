//! The manifests of one run.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::faults::Faults;
use crate::{
    api::kinds,
    commands::Ui,
    manifest::{self, Document, MAX_INPUT, Origin},
    plan::{
        legacy::is_legacy,
        wrapping::{Catalog, sources, split_api_version},
    },
};

/// The whole input, since a CRD may follow its objects. They are held as compact JSON, which is small.
#[derive(Default)]
pub struct Input {
    pub(super) objects: Vec<(Origin, Box<str>)>,
    pub crds: Vec<Value>,
    /// The group and kind of each object that needs wrapping.
    pub kinds: BTreeSet<(String, String)>,
}

impl Input {
    pub fn read(sources: &[PathBuf], ui: &Ui, faults: &mut Faults) -> Result<Self> {
        let _progress = ui.progress("Reading", None);
        let (mut input, mut size) = (Self::default(), 0);
        let add = |document: Document| {
            ensure!(
                !is_legacy(document.api_version()),
                "{}: {} is a form from before KubeFed v0.1; convert it with `kubefedctl migrate -f`",
                document.origin,
                document.api_version()
            );
            let json = serde_json::to_string(&document.object)?;
            size += json.len();
            ensure!(
                size <= MAX_INPUT,
                "{}: the input, aliases expanded, is larger than {} MiB; split it over several runs",
                document.origin,
                MAX_INPUT >> 20
            );
            input.note_type(&document);
            input.objects.push((document.origin, json.into()));
            Ok(())
        };
        manifest::read_each(sources, add, |fault| faults.add(fault))?;
        if input.objects.is_empty() {
            faults.check()?;
            bail!("the input holds no objects; check --filename, or the command that feeds it");
        }
        Ok(input)
    }

    fn note_type(&mut self, document: &Document) {
        let group = split_api_version(document.api_version()).0;
        if group == kinds::CRD.group && document.kind() == kinds::CRD.kind {
            self.crds.push(document.object.clone().into());
        }
        if !passes_through(document) {
            self.kinds
                .insert((group.to_owned(), document.kind().to_owned()));
        }
    }

    pub fn teach(&self, catalog: &mut Catalog) {
        for crd in self.crds.iter().filter_map(Value::as_object) {
            catalog.learn(crd);
        }
    }
}

pub(super) fn passes_through(document: &Document) -> bool {
    sources::is_federation_group(split_api_version(document.api_version()).0)
        || sources::is_federated(document.kind(), &document.object)
}
