//! Starts the demo's clusters, and plays the script on them. It needs Unix, as the sandbox does.

use std::time::Duration;

use anyhow::Result;

use super::{
    script::{self, Ending},
    stage::Stage,
};
use crate::{
    client::Session,
    commands::Ui,
    sandbox::{Controllers, Image, Programs, Sandbox, Spec},
    system::interruption,
};

const PATIENCE: Duration = Duration::from_secs(120);

pub async fn run(session: &Session, ui: &Ui, ending: Ending) -> Result<()> {
    let programs = find_programs(ui)?;
    let sandbox = start_clusters(ui, &programs).await?;
    for images in sandbox
        .clusters
        .iter()
        .filter_map(|cluster| cluster.images())
    {
        images.set(script::BROKEN_IMAGE, Image::Crashes);
    }
    let mut stage = Stage::new(&sandbox, &programs, ui, session.timeout_or(PATIENCE))?;
    play(ui, &mut stage, script::STEPS).await?;
    match ending {
        Ending::Remove => {
            ui.note(
                "\nDone; removing the clusters. Add --keep to try commands of your own on them.",
            );
            Ok(())
        }
        Ending::Keep => {
            let lost = sandbox.cluster(script::LOST)?;
            lost.restart(&sandbox.keeper).await?;
            play(ui, &mut stage, script::RECOVERY).await?;
            keep_running(ui, &sandbox, &programs).await
        }
    }
}

async fn play(ui: &Ui, stage: &mut Stage<'_>, steps: &[script::Step]) -> Result<()> {
    for step in steps {
        step.announce(ui)?;
        stage.perform(step).await?;
    }
    Ok(())
}

fn find_programs(ui: &Ui) -> Result<Programs> {
    let mut progress = None;
    Programs::find(None, |version, cache| {
        ui.note(format_args!(
            "Installing Kubernetes {version} from conda-forge in {}, once.",
            cache.display()
        ));
        progress = Some(ui.progress("Downloading", None));
    })
}

async fn start_clusters(ui: &Ui, programs: &Programs) -> Result<Sandbox> {
    ui.note(format_args!(
        "Starting the clusters {}. Their Pods are simulated: no container runs.",
        script::CLUSTERS.join(", ")
    ));
    let _progress = ui.progress("Starting", None);
    let spec = |name: &str| Spec {
        name: name.to_owned(),
        programs: programs.clone(),
        controllers: if name == script::HOST {
            Controllers::Basic
        } else {
            Controllers::Nodes
        },
    };
    Sandbox::start(script::CLUSTERS.map(spec).into()).await
}

async fn keep_running(ui: &Ui, sandbox: &Sandbox, programs: &Programs) -> Result<()> {
    let interrupted = interruption()?;
    ui.note("\nEverything runs until Ctrl-C. In another terminal:\n");
    ui.result(format_args!(
        "export KUBECONFIG={}",
        quoted(&sandbox.kubeconfig().to_string_lossy())
    ))?;
    ui.note(format_args!(
        "\nIf you have no kubectl, there is one at {}. The controller's log lies beside the kubeconfig.",
        programs.path("kubectl").display()
    ));
    interrupted.await;
    Ok(())
}

/// The text as one word for a shell.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
