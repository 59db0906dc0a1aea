//! Lists and watches across the members, as `get` and `events` print them.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use super::{
    columns::{Column, Columns, ServerTable, cell},
    fleet::{Fleet, cause},
    objects,
};
use crate::{
    api::{Meta, Resource, or_default},
    cluster::{self, Api, Change, Outage},
    manifest::Format,
};

const RETRY: Duration = Duration::from_secs(2);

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

/// Says whether an object is shown, and with what time it is sorted.
pub type Sieve = Box<dyn Fn(&RawValue) -> Option<Timestamp>>;

/// One list in one member.
pub struct Source<'a> {
    pub member: &'a str,
    pub kind: Resource,
    api: Api,
    sieve: Option<Sieve>,
    /// The table's columns, which a watch sends only with its first row.
    columns: Vec<Column>,
    /// The resource version of the list, from which a watch goes on.
    version: Option<String>,
}

pub struct Listing<'a> {
    pub fleet: &'a Fleet,
    pub flags: &'a ListFlags,
    pub shows_secrets: bool,
    /// By group and kind.
    tables: RefCell<BTreeMap<(String, String), Table<'a>>>,
}

#[derive(Default)]
struct Table<'a> {
    columns: Columns,
    /// What has yet to be printed.
    rows: Vec<(Timestamp, &'a str, Box<str>)>,
    has_headings: bool,
}

#[derive(Deserialize)]
struct List {
    metadata: ListMeta,
    #[serde(default, deserialize_with = "or_default")]
    items: Vec<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Named {
    metadata: Meta,
}

impl<'a> Listing<'a> {
    pub fn new(fleet: &'a Fleet, flags: &'a ListFlags, shows_secrets: bool) -> Self {
        Self {
            fleet,
            flags,
            shows_secrets,
            tables: RefCell::default(),
        }
    }

    pub fn namespace(&self) -> Option<&str> {
        Some(self.fleet.namespace.as_str()).filter(|_| !self.flags.all_namespaces)
    }

    pub fn source(
        &self,
        member: &'a str,
        kind: Resource,
        api: Api,
        sieve: Option<Sieve>,
    ) -> Source<'a> {
        let api = match self.flags.output {
            None | Some(Style::Wide) => api.tabulated(sieve.is_some()),
            Some(Style::Name) if sieve.is_none() => api.metadata_only(),
            Some(_) => api,
        };
        Source {
            member,
            kind,
            api,
            sieve,
            columns: Vec::new(),
            version: None,
        }
    }

    /// Returns how many objects it found.
    pub async fn read(&self, source: &mut Source<'a>) -> Result<usize, cluster::Error> {
        let (api, mut count) = (source.api.clone(), 0);
        let version = if self.is_table() {
            api.pages(|page: ServerTable| {
                count += page.rows.len();
                self.take_table(source, page)
            })
            .await?
        } else {
            api.pages(|page: List| {
                count += page.items.len();
                page.items
                    .iter()
                    .for_each(|item| self.take_object(source, item));
                page.metadata
            })
            .await?
        };
        source.version = Some(version);
        Ok(count)
    }

    /// Prints what was read, and with `--watch` all that follows. Says whether there was anything.
    pub async fn print(&self, sources: Vec<Source<'a>>) -> Result<bool> {
        let found = self.tables.borrow().values().any(|it| !it.rows.is_empty());
        self.flush()?;
        if self.flags.watch && !sources.is_empty() {
            let done = CancellationToken::new();
            let watches = sources.into_iter().map(|source| self.watch(source, &done));
            done.run_until_cancelled(futures::future::join_all(watches))
                .await;
        }
        Ok(found)
    }

    async fn watch(&self, mut source: Source<'a>, done: &CancellationToken) {
        let (api, mut is_down) = (source.api.clone(), false);
        let mut outage = Outage::default();
        let flush = || {
            if self.flush().is_err() || !self.fleet.ui.has_reader() {
                done.cancel();
            }
        };
        loop {
            let error = match source.version.take() {
                None => match self.read(&mut source).await {
                    Ok(_) => {
                        is_down = false;
                        flush();
                        continue;
                    }
                    Err(error) => error,
                },
                Some(version) => {
                    let show = |change: Change<Box<RawValue>>| {
                        let (Change::Applied(json) | Change::Deleted(json)) = change else {
                            return;
                        };
                        if !self.is_table() {
                            self.take_object(&source, &json);
                        } else if let Ok(table) = api.parse(&json) {
                            self.take_table(&mut source, table);
                        }
                        flush();
                    };
                    api.watch_from(version, show).await
                }
            };
            if !outage.explains(&error) && error.is_forbidden() {
                let cause = cause(&error.into());
                return self.fleet.ui.warn(format_args!(
                    "{}: {cause}; it is not watched",
                    source.member
                ));
            }
            if error.code() != Some(410) && !std::mem::replace(&mut is_down, true) {
                self.fleet.ui.warn(format_args!(
                    "{}: {}; trying again",
                    source.member,
                    cause(&error.into())
                ));
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    fn is_table(&self) -> bool {
        matches!(self.flags.output, None | Some(Style::Wide))
    }

    fn format(&self) -> Option<Format> {
        match self.flags.output? {
            Style::Json => Some(Format::Json),
            Style::Yaml => Some(Format::Yaml),
            Style::Wide | Style::Name => None,
        }
    }

    fn take_table(&self, source: &mut Source<'a>, page: ServerTable) -> ListMeta {
        if !page.column_definitions.is_empty() {
            source.columns = page.column_definitions;
        }
        for row in page.rows {
            self.take(source, &row.object, |columns| {
                let mut cells = vec![("Member", source.member.to_owned())];
                if self.flags.all_namespaces && source.kind.namespaced {
                    cells.push((
                        "Namespace",
                        serde_json::from_str::<Named>(row.object.get())?
                            .metadata
                            .namespace,
                    ));
                }
                let shown = source
                    .columns
                    .iter()
                    .zip(&row.cells)
                    .filter(|(it, _)| it.priority == 0 || self.flags.output.is_some());
                Ok(columns.row(
                    cells
                        .into_iter()
                        .chain(shown.map(|(column, value)| (column.name.as_str(), cell(value)))),
                ))
            });
        }
        page.metadata
    }

    fn take_object(&self, source: &Source<'a>, json: &RawValue) {
        let Source { member, kind, .. } = source;
        self.take(source, json, |_| {
            let Some(format) = self.format() else {
                let name = serde_json::from_str::<Named>(json.get())?.metadata.name;
                let kind = format!("{}.{}", kind.kind.to_lowercase(), kind.group);
                return Ok(format!("{member} {}/{name}", kind.trim_end_matches('.')).into());
            };
            let object = objects::presented(
                serde_json::from_str(json.get())?,
                kind,
                member,
                self.shows_secrets,
            );
            match (self.flags.watch, format) {
                (false, _) => objects::item(format, &object),
                (true, Format::Json) => Ok(format.value(&object)?.into()),
                (true, Format::Yaml) => Ok(format!("---\n{}", format.value(&object)?).into()),
            }
        });
    }

    fn take(
        &self,
        source: &Source<'a>,
        json: &RawValue,
        text: impl FnOnce(&mut Columns) -> Result<Box<str>>,
    ) {
        let Some(time) = source
            .sieve
            .as_ref()
            .map_or(Some(Timestamp::MIN), |sieve| sieve(json))
        else {
            return;
        };
        let mut tables = self.tables.borrow_mut();
        let table = tables
            .entry((source.kind.group.to_string(), source.kind.kind.to_string()))
            .or_default();
        match text(&mut table.columns) {
            Ok(text) => table.rows.push((time, source.member, text)),
            Err(error) => self.fleet.fail(source.member, &error),
        }
    }

    fn flush(&self) -> Result<()> {
        let (ui, mut tables) = (&self.fleet.ui, self.tables.borrow_mut());
        for table in tables.values_mut() {
            table.rows.sort_by_key(|(time, member, _)| (*time, *member));
        }
        let mut all = tables
            .values()
            .flat_map(|table| &table.rows)
            .map(|(.., text)| &**text);
        match self.format() {
            Some(_) if self.flags.watch => all.try_for_each(|text| ui.pass_on(text.as_bytes()))?,
            Some(format) => objects::print_list(ui, format, all)?,
            None if !self.is_table() => all.try_for_each(|line| ui.result(line))?,
            None => {
                for (index, table) in tables
                    .values_mut()
                    .filter(|it| !it.rows.is_empty())
                    .enumerate()
                {
                    if index > 0 {
                        ui.result("")?;
                    }
                    let is_first = !std::mem::replace(&mut table.has_headings, true);
                    let headings =
                        (is_first && !self.flags.no_headers).then(|| table.columns.headings());
                    table.columns.print(
                        ui,
                        headings
                            .as_deref()
                            .into_iter()
                            .chain(table.rows.iter().map(|(.., row)| &**row)),
                    )?;
                }
            }
        }
        tables
            .values_mut()
            .for_each(|table| table.rows = Vec::new());
        Ok(())
    }
}
