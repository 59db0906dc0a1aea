//! The arguments that choose federated objects.

use super::apply_flags::app_name;
use crate::client::selection::Query;

#[derive(clap::Args)]
pub struct SelectionFlags {
    /// A type, such as deploy or federateddeployments
    #[arg(value_name = "TYPE")]
    pub kind: Option<String>,
    /// One object of that type
    #[arg(conflicts_with_all = ["all_namespaces", "selector"])]
    pub name: Option<String>,
    /// Only this namespace [default: all, or with a TYPE the context's]
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// All namespaces, even with a TYPE
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,
    /// Only federated objects with these labels, such as team=shop
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// Only the objects of this application, which is in -n or else the context's namespace
    #[arg(long, value_name = "APP", value_parser = app_name, conflicts_with_all = ["name", "all_namespaces", "selector"])]
    pub app: Option<String>,
}

impl SelectionFlags {
    pub fn query(&self) -> Query {
        Query {
            kind: self.kind.clone(),
            name: self.name.clone(),
            namespace: self.namespace.clone(),
            all_namespaces: self.all_namespaces,
            selector: self.selector.clone(),
            app: self.app.clone(),
        }
    }
}
