//! The flags that the commands which look into members share, and their exit code.

use std::process::ExitCode;

use crate::{
    client::look::{Coverage, ListOptions, Scope, Shape},
    commands::{arguments::given, member_flags::MemberFlags},
};

#[derive(clap::Args)]
pub struct ScopeFlags {
    /// The namespace in the members [default: the context's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Only this member; repeatable
    #[arg(long, value_name = "MEMBER")]
    cluster: Vec<String>,
    #[command(flatten)]
    members: MemberFlags,
}

#[derive(clap::Args)]
pub struct ListFlags {
    /// All namespaces
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,
    /// More columns, whole objects, or a member and a name on each line
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    pub output: Option<Style>,
    /// After the list, print changes as they happen
    #[arg(short, long)]
    pub watch: bool,
    /// Leave out the table's first line
    #[arg(long)]
    pub no_headers: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Style {
    Wide,
    Json,
    Yaml,
    Name,
}

impl ScopeFlags {
    pub fn scope(&self) -> Scope {
        Scope {
            namespace: given(&self.namespace).map(str::to_owned),
            clusters: self.cluster.clone(),
            contexts: self.members.contexts(),
        }
    }
}

impl ListFlags {
    pub fn options(&self, shows_secrets: bool) -> ListOptions {
        ListOptions {
            all_namespaces: self.all_namespaces,
            shape: match self.output {
                None | Some(Style::Wide) => Shape::Row,
                Some(Style::Name) => Shape::Name,
                Some(Style::Json | Style::Yaml) => Shape::Object { shows_secrets },
            },
            watch: self.watch,
        }
    }
}

pub fn exit_code(coverage: Coverage) -> ExitCode {
    match coverage {
        Coverage::Whole => ExitCode::SUCCESS,
        Coverage::Partial => ExitCode::FAILURE,
    }
}
