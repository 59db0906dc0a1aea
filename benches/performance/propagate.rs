//! The controller on real API servers, beside the floor: the fewest requests that could do the same job.

use std::{fs, sync::Mutex, thread, time::Duration};

use serde_json::{Value, json};

use crate::{
    Figures, deployment, median,
    mirror::{METADATA, Mirror, WHOLE},
    peak_megabytes, plain_deployment, seconds,
    support::{Cluster, Federation},
};

const CONNECTIONS: usize = 16;
const EDITS: usize = 30;
const WRITTEN: [&str; 4] = [
    "federateddeployments",
    "deployments",
    "propagatedversions",
    "events",
];

pub fn measure(objects: usize, members: usize) -> Figures {
    let members: Vec<_> = (0..members)
        .map(|number| format!("member-{number}"))
        .collect();
    let defaults = json!({
        "clusterHealthCheck": {"period": "10s", "timeout": "3s", "failureThreshold": 3},
        "leaderElect": {"leaseDuration": "15s", "renewDeadline": "10s", "retryPeriod": "5s"},
    });
    let mut fed = Federation::of(&members.iter().map(String::as_str).collect::<Vec<_>>())
        .config(defaults)
        .start();
    let names: Vec<_> = (0..objects).map(|number| format!("app-{number}")).collect();
    fed.controller.stop();
    let (floor, floor_of_an_edit) = floor(&fed, &names);
    fed.restart_controller();
    let run = Run::prepare(&fed);

    let (writes, processor) = (settled_writes(&fed), processor_seconds(&fed));
    let propagating = seconds(|| {
        in_parallel(&names, |name| fed.host().create(&run.ns, &federated(name)));
        for mirror in run.copies.iter().chain([&run.statuses]) {
            mirror.wait(|seen| seen.len() == objects);
        }
    });
    let writes = (settled_writes(&fed) - writes) as f64 / objects as f64 - 1.0;
    assert_eq!(fed.controller.exit_code(), None, "{}", fed.controller.log());
    let processor = processor_seconds(&fed) - processor;
    let memory = peak_megabytes(fed.controller.process_id());
    let edits = names[..EDITS]
        .iter()
        .map(|name| seconds(|| run.edit(&fed, name, 1, &run.copies)));
    let edit = median(edits.collect());

    let before = settled_writes(&fed);
    fed.controller.stop();
    let floor_of_a_restart = seconds(|| list_everything(&fed));
    let restart = seconds(|| {
        fed.host()
            .api("FederatedDeployment", &run.ns)
            .merge(&names[0], revision(2));
        fed.restart_controller();
        run.copies
            .iter()
            .for_each(|copies| copies.wait_for(&names[0], 2));
    });
    let restart_writes = settled_writes(&fed) - before - 1;
    let memory_after = peak_megabytes(fed.controller.process_id());

    fed.hang(&members[0]);
    let past_a_hang = seconds(|| {
        names[..EDITS]
            .iter()
            .for_each(|name| run.edit(&fed, name, 3, &run.copies[1..]))
    });
    fed.resume(&members[0]);
    vec![
        ("the floor, s", floor),
        (
            "until all are propagated, over the floor",
            propagating / floor,
        ),
        (
            "the controller's CPU time, over the floor",
            processor / floor,
        ),
        ("writes for each object, beside the user's", writes),
        ("peak memory, MB", memory),
        (
            "an edit reaches every member, over its floor",
            edit / floor_of_an_edit,
        ),
        (
            "30 edits reach the others while one member hangs, s",
            past_a_hang,
        ),
        ("from a restart until an edit has propagated, s", restart),
        (
            "the same, over listing every object once",
            restart / floor_of_a_restart,
        ),
        (
            "writes after that restart, the edit's own included",
            restart_writes as f64,
        ),
        ("peak memory after that restart, MB", memory_after),
    ]
}

/// A federated namespace, and watches of what is in it.
struct Run {
    ns: String,
    statuses: Mirror,
    copies: Vec<Mirror>,
    _runtime: tokio::runtime::Runtime,
}

impl Run {
    fn prepare(fed: &Federation) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let (ns, members) = (fed.namespace("bench"), fed.members().len());
        let is_propagated = move |object: &Value| {
            let entries = object["status"]["clusters"].as_array()?;
            (entries
                .iter()
                .filter(|entry| entry["status"].is_null())
                .count()
                == members)
                .then_some(1)
        };
        let path = format!("/apis/types.kubefed.io/v1beta1/namespaces/{ns}/federateddeployments");
        let statuses = Mirror::start(&runtime, fed.server("host"), &path, WHOLE, is_propagated);
        let path = format!("/apis/apps/v1/namespaces/{ns}/deployments");
        let revision = |copy: &Value| {
            copy["metadata"]["labels"]["revision"]
                .as_str()?
                .parse()
                .ok()
        };
        let watch = |member: &Cluster| {
            Mirror::start(
                &runtime,
                fed.server(&member.name),
                &path,
                METADATA,
                revision,
            )
        };
        Self {
            copies: fed.members().iter().map(watch).collect(),
            statuses,
            ns,
            _runtime: runtime,
        }
    }

    fn edit(&self, fed: &Federation, name: &str, number: i64, until_in: &[Mirror]) {
        fed.host()
            .api("FederatedDeployment", &self.ns)
            .merge(name, revision(number));
        until_in
            .iter()
            .for_each(|copies| copies.wait_for(name, number));
    }
}

/// For each object the user's write, a create in each member, and a status. For an edit, a patch of each in turn.
fn floor(fed: &Federation, names: &[String]) -> (f64, f64) {
    const NS: &str = "default";
    let objects = fed.host().api("FederatedDeployment", NS);
    let copies: Vec<_> = fed
        .members()
        .iter()
        .map(|member| member.api("Deployment", NS))
        .collect();
    let pairs: Vec<_> = names
        .iter()
        .flat_map(|name| fed.members().iter().map(move |member| (name, member)))
        .collect();
    let all = seconds(|| {
        in_parallel(names, |name| fed.host().create(NS, &federated(name)));
        in_parallel(&pairs, |(name, member)| {
            member.create(NS, &plain_deployment(name))
        });
        in_parallel(names, |name| {
            objects.merge_status(name, json!({"observedGeneration": 1}))
        });
    });
    let edit = |name: &String| {
        seconds(|| {
            objects.merge(name, revision(1));
            copies
                .iter()
                .for_each(|api| drop(api.merge(name, revision(1)["spec"]["template"].clone())));
        })
    };
    let edit = median(names[..EDITS].iter().map(edit).collect());
    in_parallel(names, |name| objects.delete(name));
    in_parallel(&pairs, |(name, member)| {
        member.api("Deployment", NS).delete(name)
    });
    (all, edit)
}

/// What any controller must read when it starts.
fn list_everything(fed: &Federation) {
    let of_host = [
        "/apis/types.kubefed.io/v1beta1/federateddeployments",
        "/apis/core.kubefed.io/v1alpha1/propagatedversions",
    ];
    let of_members = fed
        .members()
        .iter()
        .map(|member| (member, "/apis/apps/v1/deployments"));
    let lists: Vec<_> = of_host
        .map(|path| (fed.host(), path))
        .into_iter()
        .chain(of_members)
        .collect();
    in_parallel(&lists, |(cluster, path)| cluster.read(path).unwrap());
}

fn federated(name: &str) -> Value {
    json!({"apiVersion": "types.kubefed.io/v1beta1", "kind": "FederatedDeployment", "metadata": {"name": name},
        "spec": {"template": deployment(name), "placement": {"clusterSelector": {}}}})
}

fn revision(number: i64) -> Value {
    json!({"spec": {"template": {"metadata": {"labels": {"revision": number.to_string()}}}}})
}

fn in_parallel<T: Sync, R>(items: &[T], work: impl Fn(&T) -> R + Sync) {
    let left = Mutex::new(items.iter());
    let next = || left.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..CONNECTIONS {
            scope.spawn(|| std::iter::from_fn(next).for_each(|item| drop(work(item))));
        }
    });
}

/// The servers' count of writes, once the controller has been idle for two seconds.
fn settled_writes(fed: &Federation) -> u64 {
    loop {
        let before = processor_seconds(fed);
        thread::sleep(Duration::from_secs(2));
        if processor_seconds(fed) - before < 0.015 {
            let of_members = fed
                .members()
                .iter()
                .map(|member| member.writes("deployments"));
            return WRITTEN
                .map(|resource| fed.host().writes(resource))
                .into_iter()
                .chain(of_members)
                .sum();
        }
    }
}

fn processor_seconds(fed: &Federation) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", fed.controller.process_id())).unwrap();
    let user_and_system = stat
        .rsplit(')')
        .next()
        .unwrap()
        .split_whitespace()
        .skip(11)
        .take(2);
    let ticks: f64 = user_and_system
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}
