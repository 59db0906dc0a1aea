//! PostgreSQL, with a client that takes orders without pause.

use std::{collections::BTreeSet, sync::Once};

use serde_json::json;

use crate::{
    acknowledged::Acknowledged,
    image,
    lab::lab,
    support::Run,
    volumes::{install_in, run_on_claim},
};

pub const USER: u32 = 70;
const IMAGE: &str = "images.test/postgresql:1";
/// Its log is so short that checkpoints come often, and write to the tables while those are copied.
/// The machine does not crash, so it need not wait for the disk, which the movers keep busy.
const SERVER: &str = r#"
    [ -d /data/cluster ] || initdb --no-sync --no-locale --data-checksums --wal-segsize 1 /data/cluster
    (
        until psql -h 127.0.0.1 -qc "
            create extension if not exists amcheck;
            create table if not exists orders (id uuid primary key default gen_random_uuid(), note text);
            create table if not exists total as select 0 as orders"
        do sleep 0.2; done
        while sleep 0.2; do
            echo "with placed as (insert into orders (note) values (repeat('x', 1500)) returning id),
                counted as (update total set orders = orders + 1)
                select '$MEMBER', id, (extract(epoch from clock_timestamp()) * 1e6)::bigint from placed
                \watch 0.01" | psql -h 127.0.0.1 -Atq >>/acknowledged/log || true
        done
    ) 2>/dev/null &
    exec postgres -D /data/cluster -k '' -c dynamic_shared_memory_type=mmap -c timezone=UTC \
        -c listen_addresses=0.0.0.0 -c min_wal_size=2MB -c max_wal_size=2MB -c checkpoint_warning=0 -c fsync=off"#;
/// Reads every page of every table and index, with its checksum, and answers `0|t|t` if all is well.
const CHECK: &str = "select
    (select count(*) from pg_class, verify_heapam(oid) where relkind in ('r', 't')),
    (select count(bt_index_check(oid, true)) > 0 from pg_class where relkind = 'i'),
    (select count(*) from orders) = (select orders from total)";

/// The application `db`.
pub struct Database {
    pub ns: String,
    pub acknowledged: Acknowledged,
}

impl Database {
    /// It starts in the member, on a volume of this class.
    pub fn start(member: &str, ns: &str, class: &str) -> Self {
        static IMPORT: Once = Once::new();
        IMPORT.call_once(|| {
            let archive = image::archive(lab().folder(), IMAGE, image::add_postgresql);
            lab().import(&["a", "b", "c"], &archive);
        });
        let container = json!({
            "image": IMAGE,
            "command": ["sh", "-ec", SERVER],
            "readinessProbe": {"tcpSocket": {"port": 5432}, "periodSeconds": 1},
            // After TERM, it would wait for its client to leave.
            "lifecycle": {"preStop": {"exec": {"command": ["kill", "-INT", "1"]}}},
        });
        let acknowledged = Acknowledged::new(ns);
        install_in(
            member,
            ns,
            &[acknowledged.stateful_set(USER, container, class)],
        );
        acknowledged.wait_for_more(member);
        Self {
            ns: ns.to_owned(),
            acknowledged,
        }
    }

    pub fn run(&self, words: &str) -> Run {
        lab().kubefedctl(&format!("{words} -n {}", self.ns))
    }

    #[track_caller]
    fn query(&self, member: &str, query: &str) -> String {
        let exec = format!("--context {member} exec db-0 -n {}", self.ns);
        let psql = lab().kubectl(&format!("{exec} -- psql -h 127.0.0.1 -At -c"));
        psql.arg(query).ok().stdout
    }

    #[track_caller]
    pub fn rows_in(&self, member: &str) -> BTreeSet<String> {
        let ids = self.query(member, "select id from orders");
        ids.lines().map(str::to_owned).collect()
    }

    /// Waits until it takes new rows there. It must then have these, and pass its own check.
    #[track_caller]
    pub fn expect_in(&self, member: &str, rows: impl IntoIterator<Item = String>) {
        self.acknowledged.wait_for_more(member);
        let stored = self.rows_in(member);
        let lost: Vec<_> = rows.into_iter().filter(|id| !stored.contains(id)).collect();
        assert!(lost.is_empty(), "{member} lacks the rows {lost:?}");
        assert_eq!(self.query(member, CHECK), "0|t|t\n");
    }

    /// The same for all that any member has acknowledged.
    #[track_caller]
    pub fn expect_every_row_in(&self, member: &str) {
        self.acknowledged.wait_for_more(member);
        self.expect_in(member, self.acknowledged.ids(&["a", "b", "c"]));
    }

    /// Opens a claim on which the database does not run, in a Pod of its own, and returns what lists its rows.
    pub fn rows_on_claim(&self, member: &str, claim: &str) -> String {
        let script = "echo select id from orders >/dev/shm/query
            exec postgres --single -D /data/cluster -c dynamic_shared_memory_type=mmap -c timezone=UTC </dev/shm/query";
        let container = json!({"image": IMAGE, "command": ["sh", "-ec", script]});
        run_on_claim(member, &self.ns, claim, USER, container)
    }
}
