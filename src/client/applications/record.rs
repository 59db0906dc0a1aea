//! From `--app` to an application's record.

use anyhow::{Context, Result, ensure};

use crate::{
    api::{
        application::{Application, Record},
        kinds,
    },
    client::storing::check_namespace_name,
    cluster::Cluster,
};

/// The application of this name in a namespace, or in the context's.
pub fn application(host: &Cluster, namespace: Option<&str>, name: &str) -> Result<Application> {
    check_namespace_name(namespace)?;
    Ok(Application::new(
        namespace.unwrap_or(host.default_namespace()),
        name,
    ))
}

/// Its record, which is not stored if the application is new.
pub async fn find_record(host: &Cluster, app: &Application) -> Result<Record> {
    let api = host.api(&kinds::CONFIG_MAP, app.namespace.as_str());
    match api
        .get(&app.record_name())
        .await
        .with_context(|| format!("cannot read the record of {app}"))?
    {
        Some(stored) => Record::read(stored),
        None => Ok(Record::new(app.clone())),
    }
}

pub async fn require_record(host: &Cluster, namespace: Option<&str>, name: &str) -> Result<Record> {
    let record = find_record(host, &application(host, namespace, name)?).await?;
    ensure!(
        record.is_stored(),
        "there is no {}; `kubefedctl apps -A` lists them",
        record.app
    );
    Ok(record)
}
