//! `federate -f`: manifests, converted and then printed or stored.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    Args, Product, Types, by_default,
    store::{Existing, Store},
};
use crate::{
    api::{
        Meta, Resource, decode, kinds,
        type_config::{FederatedType, plural_of},
    },
    commands::{Session, Ui},
    manifest::{self, Document, MAX_INPUT, Origin, Writer},
    plan::{
        legacy::is_legacy,
        wrapping::{
            Catalog, enabling, pinned_addresses, pinned_keys, sources, split_api_version, wrap,
        },
    },
};

/// The host is only a help to printing, so it is not waited for long.
const HOST_PATIENCE: Duration = Duration::from_secs(3);

/// The whole input, since a CRD may follow its objects. They are held as compact JSON, which is small.
#[derive(Default)]
struct Input {
    objects: Vec<(Origin, Box<str>)>,
    crds: Vec<Value>,
    /// The group and kind of each object that needs wrapping.
    kinds: BTreeSet<(String, String)>,
}

impl Input {
    fn read(args: &Args, ui: &Ui) -> Result<Self> {
        let (mut input, progress) = (Self::default(), ui.progress("Reading", None));
        let mut size = 0;
        manifest::read_each(&args.filename, |document| {
            ensure!(
                !is_legacy(document.api_version()),
                "{}: {} is a form from before KubeFed v0.1; convert it with `kubefedctl migrate -f`",
                document.origin,
                document.api_version()
            );
            let group = split_api_version(document.api_version()).0;
            if group == kinds::CRD.group && document.kind() == kinds::CRD.kind {
                input.crds.push(document.object.clone().into());
            }
            if !passes_through(&document) {
                input
                    .kinds
                    .insert((group.to_owned(), document.kind().to_owned()));
            }
            let json = serde_json::to_string(&document.object)?;
            size += json.len();
            ensure!(
                size <= MAX_INPUT,
                "{}: the input, aliases expanded, is larger than {} MiB; split it over several runs",
                document.origin,
                MAX_INPUT >> 20
            );
            input.objects.push((document.origin, json.into()));
            Ok(())
        })?;
        drop(progress);
        ensure!(
            !input.objects.is_empty(),
            "the input holds no objects; check --filename, or the command that feeds it"
        );
        Ok(input)
    }

    fn teach(&self, catalog: &mut Catalog) {
        for crd in self.crds.iter().filter_map(Value::as_object) {
            catalog.learn(crd);
        }
    }
}

fn passes_through(document: &Document) -> bool {
    sources::is_federation_group(split_api_version(document.api_version()).0)
        || sources::is_federated(document.kind(), &document.object)
}

pub async fn print(args: &Args, session: &Session) -> Result<()> {
    let input = Input::read(args, &session.ui)?;
    let types = types_for_printing(session, &input).await;
    let mut writer = Writer::new(args.output.unwrap_or_default());
    let converter = Converter::new(args, &session.ui, &types, args.namespace());
    converter.each(input.objects, |product| writer.push(product.object))?;
    session.ui.document(writer.finish())
}

/// Asks the host only if the user named one, or a kind is unknown without it.
async fn types_for_printing(session: &Session, input: &Input) -> Types {
    let mut catalog = Catalog::built_in();
    input.teach(&mut catalog);
    let is_plain = |(group, kind): &(String, String)| {
        catalog
            .of_kind(group, kind)
            .is_some_and(|known| namesake(&known.resource).is_none())
    };
    let named = session.flags.host_cluster_context.is_some();
    if named || !input.kinds.iter().all(is_plain) {
        let ask = async { Types::of_host(session, &session.host().await?).await };
        let answer = tokio::time::timeout(session.timeout_or(HOST_PATIENCE), ask).await;
        match answer.context("the host did not answer in time").flatten() {
            Ok(mut types) => {
                types.catalog.extend(catalog);
                return types;
            }
            Err(error) if named => session.ui.warn(format_args!(
                "converting without the host's types: {error:#}"
            )),
            Err(error) => tracing::debug!("converting without the host's types: {error:#}"),
        }
    }
    Types {
        catalog,
        configured: Vec::new(),
    }
}

/// The type of Kubernetes whose federated kind a custom type's would be taken for.
fn namesake(target: &Resource) -> Option<Resource> {
    let built_in = Catalog::built_in();
    if built_in.of_kind(&target.group, &target.kind).is_some() {
        return None;
    }
    built_in
        .matching(&target.kind)
        .map(|known| &known.resource)
        .find(|other| other.kind == target.kind)
        .cloned()
}

pub async fn apply(args: &Args, session: &Session) -> Result<()> {
    let mut input = Input::read(args, &session.ui)?;
    let host = session.host().await?;
    let config = session.config(&host).await?;
    let mut types = Types::of_host(session, &host).await?;
    input.teach(&mut types.catalog);
    let mut products = Vec::new();
    let converter = Converter::new(
        args,
        &session.ui,
        &types,
        args.namespace().or(Some(host.default_namespace())),
    );
    converter.each(std::mem::take(&mut input.objects), |product| {
        products.push(product);
        Ok(())
    })?;
    let store = Store {
        args,
        session,
        host: &host,
        config,
        types: &types,
        existing: Existing::Update,
    };
    store.all(products, &input.crds).await
}

struct Converter<'a> {
    args: &'a Args,
    ui: &'a Ui,
    types: &'a Types,
    /// For the objects that name none.
    namespace: Option<&'a str>,
    /// By group and kind, so that each is worked out, and warned of, once.
    wrappings: HashMap<(String, String), FederatedType>,
    /// The API versions and kinds that have been checked, so that each is warned of once.
    versions: HashSet<(String, String)>,
}

impl<'a> Converter<'a> {
    fn new(args: &'a Args, ui: &'a Ui, types: &'a Types, namespace: Option<&'a str>) -> Self {
        Self {
            args,
            ui,
            types,
            namespace,
            wrappings: HashMap::new(),
            versions: HashSet::new(),
        }
    }

    fn each(
        mut self,
        objects: Vec<(Origin, Box<str>)>,
        mut take: impl FnMut(Product) -> Result<()>,
    ) -> Result<()> {
        let progress = self.ui.progress("Converting", Some(objects.len() as u64));
        for (origin, json) in objects {
            let document = Document {
                origin: origin.clone(),
                object: serde_json::from_str(&json)?,
            };
            self.convert(document)
                .and_then(|product| {
                    product.map_or(Ok(()), |it| take(it.labelled_as_asked(self.args)))
                })
                .with_context(|| origin.to_string())?;
            progress.inc(1);
        }
        Ok(())
    }

    fn convert(&mut self, document: Document) -> Result<Option<Product>> {
        let mut meta = decode::<Metadata>(&document.object)?.metadata;
        let what = || format!("{}: {} {:?}", document.origin, document.kind(), meta.name);
        if let Some(events) = sources::idle_hook(&meta) {
            self.ui.warn(format_args!(
                "{} is skipped: it is a Helm hook for {events}",
                what()
            ));
            return Ok(None);
        }
        if passes_through(&document) {
            return self.pass_on(document, &meta).map(Some);
        }
        let kind = self.wrapping(&document, &meta)?;
        if pinned_addresses(&kind.target, &meta, &document.object) {
            self.ui.warn(format_args!(
                "{} loses its cluster IP and node ports, which each member allocates; add them to the template to pin them",
                what()
            ));
        }
        for (key, platform) in pinned_keys(&meta) {
            self.ui.warn(format_args!(
                "{} loses {key}, which {platform} sets in each cluster; add it to the template to pin it",
                what()
            ));
        }
        let version = document.api_version();
        if self
            .versions
            .insert((version.to_owned(), document.kind().to_owned()))
            && let Some(doubt) = self.types.catalog.doubt_version(&kind.target, version)
        {
            self.ui.warn(format_args!("{}: {doubt}", what()));
        }
        if meta.namespace.is_empty() {
            meta.namespace = self.namespace.unwrap_or_default().to_owned();
        }
        Ok(Some(Product::wrapped(
            &kind,
            wrap(
                &kind,
                &meta,
                document.object,
                self.args.placement().as_ref(),
            )?,
        )))
    }

    /// An object of the federation takes only the namespace and the placement that the flags give.
    fn pass_on(&self, document: Document, meta: &Meta) -> Result<Product> {
        ensure!(
            !meta.name.is_empty(),
            "a {} needs a metadata.name",
            document.kind()
        );
        let (group, version) = split_api_version(document.api_version());
        let resource = match self.types.catalog.of_kind(group, document.kind()) {
            Some(known) => Resource {
                version: version.to_owned().into(),
                ..known.resource.clone()
            },
            None => self.guess_own(&document),
        };
        let placement = self
            .args
            .placement()
            .filter(|_| sources::is_federated(document.kind(), &document.object));
        let mut object = Value::from(document.object);
        let own = if resource.kind == "FederatedNamespace" {
            Some(meta.name.as_str())
        } else {
            self.namespace
        };
        if let Some(namespace) = own.filter(|_| resource.namespaced && meta.namespace.is_empty()) {
            json_patch::merge(&mut object, &json!({"metadata": {"namespace": namespace}}));
        }
        if let Some(placement) = placement {
            object["spec"]["placement"] = json!(placement);
        }
        Ok(Product {
            resource,
            wrapped_as: None,
            object,
        })
    }

    /// A federated type has its target's scope, and the federation's other kinds say so if they have no namespace.
    fn guess_own(&self, document: &Document) -> Resource {
        let target = document
            .kind()
            .strip_prefix("Federated")
            .and_then(|kind| self.types.catalog.resolve(kind, None).ok());
        match target.map(|known| by_default(&known.resource).federated) {
            Some(federated) => Resource {
                plural: federated.plural,
                namespaced: federated.namespaced,
                ..guess(document)
            },
            None => Resource {
                namespaced: !document.kind().starts_with("Cluster"),
                ..guess(document)
            },
        }
    }

    fn wrapping(&mut self, document: &Document, meta: &Meta) -> Result<FederatedType> {
        let (group, kind) = (split_api_version(document.api_version()).0, document.kind());
        let key = (group.to_owned(), kind.to_owned());
        if let Some(wrapping) = self.wrappings.get(&key) {
            return Ok(wrapping.clone());
        }
        let configured = self
            .types
            .configured
            .iter()
            .map(|configured| &configured.target);
        let served = self
            .types
            .catalog
            .of_kind(group, kind)
            .map(|known| &known.resource);
        let target = match configured
            .chain(served)
            .find(|target| target.group == group && target.kind == kind)
        {
            Some(target) => target.clone(),
            None if self.args.apply => bail!(
                "the host has no type {kind} in {}; {}, or add its CRD to the input",
                document.api_version(),
                advice_on_unknown(kind)
            ),
            None => {
                // A custom type's group always has a dot.
                if !group.contains('.') {
                    self.ui.warn(format_args!(
                        "{}: Kubernetes has no kind {kind:?} in {}; {}",
                        document.origin,
                        document.api_version(),
                        advice_on_unknown(kind)
                    ));
                } else if meta.namespace.is_empty() && self.namespace.is_some() {
                    self.ui.warn(format_args!(
                        "{}: {kind} is taken to be namespaced; add its CRD to the input if it is not",
                        document.origin
                    ));
                }
                guess(document)
            }
        };
        let wrapping = self.types.wrapping(&target)?;
        if self.types.configured.is_empty() {
            enabling::check(
                &wrapping,
                namesake(&target).as_ref().map(by_default).as_slice(),
            )?;
        }
        Ok(self.wrappings.entry(key).or_insert(wrapping).clone())
    }
}

/// Some kinds have changed their group, as Ingress left `extensions`.
fn advice_on_unknown(kind: &str) -> String {
    let built_in = Catalog::built_in();
    let mut resources = built_in.matching(kind).map(|known| &known.resource);
    match resources.find(|resource| resource.kind == kind) {
        Some(current) => format!("move it to {}", current.api_version()),
        None => "check the spelling".to_owned(),
    }
}

#[derive(serde::Deserialize)]
struct Metadata {
    #[serde(default, deserialize_with = "crate::api::or_default")]
    metadata: Meta,
}

fn guess(document: &Document) -> Resource {
    let (group, version) = split_api_version(document.api_version());
    Resource {
        group: group.to_owned().into(),
        version: version.to_owned().into(),
        kind: document.kind().to_owned().into(),
        plural: plural_of(document.kind()).into(),
        namespaced: true,
    }
}
