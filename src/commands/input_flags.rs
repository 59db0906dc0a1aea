//! The flags that say what an application is made of: files, a kustomization or a chart, and their variants.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};
use clap::{ArgGroup, builder::NonEmptyStringValueParser};

use super::{
    apply_flags::{ApplyFlags, read_input},
    ui::Ui,
};
use crate::{
    api::{selector::Placement, variant::Recipients},
    client::{
        Session,
        applications::proposal::Proposal,
        members::MemberContexts,
        rendering::{self, Chart, ChartOptions, add_kustomization},
        storing::{Faults, Input},
    },
    manifest::{self, Document},
    plan::variants::parse_who,
};

const CHARTS: &str = "Charts and variants";

/// The command has `--app` of its own. Its rules can name the group `input`, which is any of the sources.
#[derive(clap::Args)]
#[command(group = ArgGroup::new("input").multiple(true).args(["filename", "kustomize", "chart"]))]
pub struct InputFlags {
    /// A manifest, a folder of them, or - for stdin; repeatable
    #[arg(short, long, value_name = "FILE")]
    filename: Vec<PathBuf>,
    /// A kustomization, to be built by your kustomize or kubectl
    #[arg(short, long, value_name = "FOLDER", conflicts_with = "chart")]
    kustomize: Option<PathBuf>,
    /// A chart, to be rendered by your helm: a folder, an archive, a URL, REPO/NAME or oci://...
    #[arg(long, requires = "app", value_parser = NonEmptyStringValueParser::new(), help_heading = CHARTS)]
    chart: Option<String>,
    /// Give these members, by name or by labels, one more values file, or another overlay or folder; repeatable
    #[arg(long = "for", value_name = "WHO:PATH", value_parser = who_and_path, help_heading = CHARTS)]
    #[arg(requires_all = ["app", "input"])]
    variants: Vec<(Placement, PathBuf)>,
    /// Draw generated passwords anew, and let piped output of Helm change a Secret
    #[arg(long, requires_all = ["app", "input"], help_heading = CHARTS)]
    change_secrets: bool,
    #[command(flatten)]
    helm: HelmFlags,
}

#[derive(clap::Args)]
#[group(requires = "chart")]
struct HelmFlags {
    /// The chart's version, or a range of them [default: the latest]
    #[arg(long = "version", value_name = "VERSION", value_parser = NonEmptyStringValueParser::new(), help_heading = CHARTS)]
    chart_version: Option<String>,
    /// The repository that has the chart
    #[arg(long, value_name = "URL", help_heading = CHARTS)]
    repo: Option<String>,
    /// Take development versions too
    #[arg(long, help_heading = CHARTS)]
    devel: bool,
    /// Fetch the chart from a registry without TLS
    #[arg(long, help_heading = CHARTS)]
    plain_http: bool,
    /// A values file, its URL, or - for stdin; repeatable
    #[arg(long, value_name = "FILE", value_delimiter = ',', help_heading = CHARTS)]
    values: Vec<PathBuf>,
    /// Set values, above all files; repeatable
    #[arg(long, value_name = "KEY=VALUE", help_heading = CHARTS)]
    set: Vec<String>,
    /// The same, as strings
    #[arg(long, value_name = "KEY=VALUE", help_heading = CHARTS)]
    set_string: Vec<String>,
    /// The same, as JSON
    #[arg(long, value_name = "KEY=JSON", help_heading = CHARTS)]
    set_json: Vec<String>,
    /// The same, as one string in which no character is special
    #[arg(long, value_name = "KEY=VALUE", help_heading = CHARTS)]
    set_literal: Vec<String>,
    /// The same, from a file
    #[arg(long, value_name = "KEY=FILE", help_heading = CHARTS)]
    set_file: Vec<String>,
    /// Leave out the chart's crds/
    #[arg(long, help_heading = CHARTS)]
    skip_crds: bool,
    /// Tell the chart this version of Kubernetes, in place of each member's
    #[arg(long, value_name = "VERSION", value_parser = NonEmptyStringValueParser::new(), help_heading = CHARTS)]
    kube_version: Option<String>,
    /// Tell the chart of these APIs too, such as monitoring.coreos.com/v1/ServiceMonitor
    #[arg(long, value_name = "APIS", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new(), help_heading = CHARTS)]
    api_versions: Vec<String>,
}

/// No name and no selector has a colon, and a path may.
fn who_and_path(text: &str) -> Result<(Placement, PathBuf), String> {
    match text.split_once(':') {
        Some((who, path)) if !who.trim().is_empty() && !path.is_empty() => {
            Ok((parse_who(who)?, path.into()))
        }
        _ => Err("expected WHO:PATH, such as eu:overlays/eu or region=eu:values-eu.yaml".into()),
    }
}

impl InputFlags {
    pub fn is_given(&self) -> bool {
        !self.filename.is_empty() || self.kustomize.is_some() || self.chart.is_some()
    }

    /// Reads all that an apply of them needs.
    pub async fn propose(
        self,
        session: &Session,
        ui: &Ui,
        apply: &ApplyFlags,
        contexts: MemberContexts,
    ) -> Result<Proposal> {
        let paths = self.filename.iter().chain(&self.helm.values);
        let paths = paths.chain(self.variants.iter().map(|(_, path)| path));
        ensure!(
            paths.filter(|path| path.as_os_str() == "-").count() < 2,
            "stdin can be read only once; give the rest as files"
        );
        let mut faults = Faults::many();
        let input = self.read(session, ui, &mut faults).await?;
        let mut choices = apply.choices();
        choices.rendering = rendering::Options {
            change_secrets: self.change_secrets,
            contexts,
            ..rendering::Options::default()
        };
        if let Some(reference) = self.chart {
            let options = self.helm.options(reference, self.variants);
            choices.rendering.chart = Some(Arc::new(Chart::open(session, options).await?));
        }
        Ok(Proposal {
            input,
            faults,
            choices,
        })
    }

    /// All but a chart. `--for` takes the place of the kustomization if there is one, and else of the files.
    pub async fn read(&self, session: &Session, ui: &Ui, faults: &mut Faults) -> Result<Input> {
        let files = match self.filename.as_slice() {
            [] => Input::default(),
            filenames => read_input(filenames, ui, faults)?,
        };
        let mut usual = files.clone();
        if let Some(folder) = &self.kustomize {
            add_kustomization(session, folder, &mut usual).await?;
        }
        if self.chart.is_some() || self.variants.is_empty() {
            return Ok(usual);
        }
        let mut renderings = vec![(Recipients::default(), usual)];
        for (members, path) in &self.variants {
            let input = if self.kustomize.is_some() {
                let mut input = files.clone();
                add_kustomization(session, path, &mut input).await?;
                input
            } else {
                read_input(std::slice::from_ref(path), ui, faults)?
            };
            let recipients = Recipients {
                members: Some(members.clone()),
                ..Recipients::default()
            };
            renderings.push((recipients, input));
        }
        Input::of_renderings(renderings)
    }

    /// For a command that takes the objects as they are, and not as an application.
    pub async fn documents(&self, session: &Session) -> Result<Vec<Document>> {
        let mut documents = manifest::read(&self.filename)?;
        if let Some(folder) = &self.kustomize {
            documents.extend(rendering::kustomize(session, folder).await?);
        }
        Ok(documents)
    }
}

impl HelmFlags {
    fn options(self, reference: String, variants: Vec<(Placement, PathBuf)>) -> ChartOptions {
        let mut fetching = Vec::new();
        fetching.extend(
            self.chart_version
                .map(|version| format!("--version={version}")),
        );
        fetching.extend(self.repo.map(|url| format!("--repo={url}")));
        fetching.extend(self.devel.then(|| "--devel".to_owned()));
        fetching.extend(self.plain_http.then(|| "--plain-http".to_owned()));
        let mut settings = Vec::new();
        for (flag, values) in [
            ("--set", self.set),
            ("--set-string", self.set_string),
            ("--set-json", self.set_json),
            ("--set-literal", self.set_literal),
        ] {
            settings.extend(values.iter().map(|value| format!("{flag}={value}")));
        }
        ChartOptions {
            reference,
            fetching,
            values: self.values,
            variants,
            settings,
            files: self.set_file,
            skip_crds: self.skip_crds,
            kube_version: self.kube_version,
            api_versions: self.api_versions,
        }
    }
}

/// The rest of the arguments of `apply`, for a command that shows what it would come to.
#[derive(clap::Args)]
pub struct PreviewFlags {
    #[command(flatten)]
    pub apply: ApplyFlags,
    /// Taken so that the arguments of `apply` can be repeated; it changes nothing here
    #[arg(long, requires = "app")]
    wait: bool,
    #[arg(long, requires = "wait", hide = true)]
    tolerate_down: Option<usize>,
    #[arg(long, requires = "wait", hide = true)]
    until_approval: bool,
    #[arg(short, long, hide = true)]
    message: Option<String>,
}

impl PreviewFlags {
    /// For a run that previews no command.
    pub fn refuse(&self) -> Result<()> {
        ensure!(
            !self.apply.is_given(),
            "a placement and --prune go with --filename and --app, or with --chart or -k in place of --filename"
        );
        Ok(())
    }
}
